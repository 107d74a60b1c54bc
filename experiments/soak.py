"""`make soak`: two services on one folder, killed at random while work flows. Exits 1 if a promise is broken."""

import argparse
import logging
import random
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from experiments.audit import UNFINISHED, Audit
from experiments.rig import fresh_site
from experiments.services import LOG, Ports, Service, two_sets_of_ports
from experiments.traffic import MORE_USERS, Traffic, flowing
from tests.chat.telegram import Telegram
from tests.site import Site, eventually

# What a service was doing, by the end of the path of a lock that it held.
_WORK = {
    "reading or claiming": "/locks/inbox",
    "running an action": "/events.jsonl",
    "sending a notice or card": "/mail",
    "in the index": "/.cache",
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--pause", type=float, default=0.6, help="mean seconds between kills; a busy machine needs more"
    )
    options = parser.parse_args()
    logging.getLogger("mail.log").disabled = True  # The SMTP server would report each kill in mid-handshake.
    with fresh_site(*MORE_USERS) as site, Telegram() as telegram, two_sets_of_ports() as ports:
        print(f"The site is in {site.folder}.", flush=True)
        traffic = Traffic(site, random.Random(options.seed), telegram, ports)
        audit, faults = Audit(site, traffic), ["The soak itself broke off."]
        try:
            under_fire(site, traffic, audit, ports, options)
            faults = audit.at_the_end()
        finally:
            if faults:
                kept = shutil.copytree(site.folder, Path(tempfile.mkdtemp(prefix="soak-")) / "site")
                print(*faults, f"The site is kept in {kept}, with the services' output in {LOG}.", sep="\n")
    if not faults:
        print("No effect twice, none without its yes or over a stop, no reply lost or leaked, no run stuck.")
        print("`verify --all` passes.")
    return int(bool(faults))


def under_fire(site: Site, traffic: Traffic, audit: Audit, ports: Sequence[Ports], options: argparse.Namespace) -> None:
    """Every hundred kills it prints what looks wrong so far, so that a long soak can be ended early."""
    dice, doing, began = random.Random(f"kills {options.seed}"), Counter[str](), time.monotonic()
    services = {own: Service(site, own) for own in ports}
    try:
        with flowing(traffic):
            for number in range(1, options.kills + 1):
                time.sleep(dice.expovariate(1 / options.pause))
                held = services[own := dice.choice(ports)].kill()
                services[own] = Service(site, own)
                found = [work for work, end in _WORK.items() if any(path.endswith(end) for path in held)]
                doing.update([*found, "at any of these"] if found else [])
                if number % 100 == 0 or number == options.kills:
                    progress = f"{number:,} kills, {len(traffic.moves.cases):,} runs, {time.monotonic() - began:.0f} s"
                    print(progress, *audit.so_far(), sep="\n  Suspect: ", flush=True)
        with suppress(AssertionError):  # The audit names them.
            eventually(lambda: not site.indexed(UNFINISHED), 120)
    finally:
        for service in services.values():
            service.stop()
    print("The killed were:", ", ".join(f"{work} {doing[work]:,}" for work in [*_WORK, "at any of these"]))


if __name__ == "__main__":
    raise SystemExit(main())
