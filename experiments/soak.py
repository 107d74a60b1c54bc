"""`make soak`: two services on one folder, killed at random while work flows. Exits 1 if a promise is broken."""

import argparse
import logging
import random
import shutil
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

from experiments.rig import fresh_site
from experiments.services import LOG, Service
from experiments.traffic import Traffic, traffic
from gateway.core import events
from gateway.core.run import Run
from gateway.core.states import State
from tests.chat.telegram import Telegram
from tests.site import SOFI, Site, eventually

_UNFINISHED = "state = 'running' OR coalesce(act_at, tell_at) NOTNULL"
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
    with fresh_site() as site, Telegram() as telegram:
        faults = ["The soak itself broke off."]
        try:
            faults = audit(site, under_fire(site, telegram, options.kills, options.pause, random.Random(options.seed)))
        finally:
            if faults:
                kept = shutil.copytree(site.folder, Path(tempfile.mkdtemp(prefix="soak-")) / "site")
                print(*faults, f"The site is kept in {kept}, with the services' output in {LOG}.", sep="\n")
    if not faults:
        print(
            "No effect twice, none without its yes or over a stop, no reply lost, no run stuck; `verify --all` passes."
        )
    return int(bool(faults))


def under_fire(site: Site, telegram: Telegram, kills: int, pause: float, dice: random.Random) -> Traffic:
    doing, began = Counter[str](), time.monotonic()
    with traffic(site, random.Random(dice.random()), telegram) as people:
        services = [Service(site.folder), Service(site.folder)]
        for number in range(1, kills + 1):
            time.sleep(dice.expovariate(1 / pause))
            held = services.pop(dice.randrange(2)).kill()
            services.append(Service(site.folder))
            found = [work for work, end in _WORK.items() if any(path.endswith(end) for path in held)]
            doing.update([*found, "at any of these"] if found else [])
            if number % 100 == 0 or number == kills:
                print(f"{number:,} kills, {len(people.cases):,} runs, {time.monotonic() - began:.0f} s", flush=True)
    with suppress(AssertionError):  # The audit names them.
        eventually(lambda: not site.indexed(_UNFINISHED), 120)
    for service in services:
        service.stop()
    print("The killed were:", ", ".join(f"{work} {doing[work]:,}" for work in [*_WORK, "at any of these"]))
    return people


def audit(site: Site, people: Traffic) -> list[str]:
    effects = Counter(site.effects() + [mail["X-Approval-Gateway"] for mail in site.bench.messages(SOFI)])
    runs = {run_id: site.run(run_id) for run_id in site.run_ids()}
    told_which = {key.rpartition(":")[2] for run in runs.values() for key in run.notices if key.startswith("which:")}
    faults = [f"{run_id} was never proposed" for run_id in (runs.keys() | effects.keys()) - people.cases.keys()]
    faults += [f"{run_id} still owes a step or a notice" for run_id in site.indexed(_UNFINISHED)]
    endings, shown = defaultdict[str, Counter[str]](Counter), set()
    for case in people.cases.values():
        run = runs[case.run_id]
        story = f"{case.kind}: {[one.words for one in case.said]}"
        faults += [f"{run.id} {fault} [{story}]" for fault in case.faults(run, effects[run.id], told_which)]
        endings[case.kind][run.state.value] += 1
        if _was_held_back(run) and not case.may_run if _never_runs(case.kind) else run.state is State.DONE:
            shown.add(case.kind)
    for kind in people.kinds:
        print(f"  {kind}:", ", ".join(f"{count:,} {state}" for state, count in endings[kind].most_common()))
        if kind not in shown:
            faults.append(f"No run of the kind '{kind}' was {'held back after a yes' if _never_runs(kind) else 'done'}")
    said = [(one, runs[case.run_id]) for case in people.cases.values() for one in case.said]
    print(
        f"{len(runs):,} runs and {len(said):,} replies: {sum(bool(one.card) for one, _ in said):,} in the chat, "
        f"{sum(one.is_on_a_lost_card(run) for one, run in said)} of those on a card that a kill kept from the log. "
        f"For that, {sum(bool(case.asked_again) for case in people.cases.values())} runs needed a second yes."
    )
    if late := sum(case.is_late for case in people.cases.values()):
        print(f"{late} stops came after their plan's time, on a busy machine. Either ending is right for those.")
    if "Traceback" in (site.folder / LOG).read_text():
        faults.append("A service logged a traceback")
    if (verified := site.cli("verify", "--all")).returncode:
        faults.append(f"verify --all failed: {verified.stdout[-2000:]}{verified.stderr}")
    return faults


def _never_runs(kind: str) -> bool:
    return kind.startswith(("stop", "one yes"))


def _was_held_back(run: Run) -> bool:
    return "claimed" not in run.last and any(one.verdict == "approve" for one in run.of_type(events.ReplyAccepted))


if __name__ == "__main__":
    raise SystemExit(main())
