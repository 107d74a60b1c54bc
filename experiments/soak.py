"""`make soak`: two services on one folder, killed at random while work flows. Exits 1 if a promise is broken.

A third service then takes the same traffic unkilled, to show whether its memory stays level.
"""

import argparse
import logging
import random
import time
from collections import Counter

from experiments.rig import fresh_site, resident_mb, serve
from experiments.traffic import traffic
from tests.site import SOFI, Site, eventually


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--level", type=int, default=120, help="seconds for which the last service is watched")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    dice = random.Random(options.seed)
    logging.getLogger("mail.log").disabled = True  # The SMTP server would report each kill in mid-handshake.
    with fresh_site() as site:
        with traffic(site, random.Random(options.seed)) as replies:
            services = [serve(site), serve(site)]
            for _ in range(options.kills):
                time.sleep(dice.uniform(0, 1.5))
                victim = services.pop(dice.randrange(2))
                assert victim.poll() is None, "a service died by itself"
                victim.kill()
                victim.wait()
                services.append(serve(site))
            under_fire = len(replies)
            for service in services:
                service.kill()
            last = serve(site)
            memory = []
            for _ in range(4):
                time.sleep(options.level / 4)
                memory.append(resident_mb(last))
        eventually(lambda: not site.indexed("state = 'running' OR coalesce(act_at, tell_at) NOTNULL"), 120)
        last.terminate()
        last.wait()
        faults = audit(site, replies)
        print(f"{options.kills} kills over {under_fire} runs, then {len(replies) - under_fire} runs without")
        print("Endings:", dict(Counter(site.state(run).value for run in replies)))
        print("Memory of the last service, by quarter:", ", ".join(f"{mb:.1f} MB" for mb in memory))
        print("\n".join(faults) or "No effect twice, no reply lost, no run stuck, and `verify --all` passes.")
    return int(bool(faults))


def audit(site: Site, replies: dict[str, list[str]]) -> list[str]:
    effects = Counter(site.effects() + [mail["X-Approval-Gateway"] for mail in site.bench.messages(SOFI)])
    faults = []
    for run_id, texts in replies.items():
        run = site.run(run_id)
        allowed = {("done", 1), ("unknown", 0), ("unknown", 1)} if texts[-1] == "approve" else {("rejected", 0)}
        if (run.state, effects[run_id]) not in allowed:
            faults.append(f"{run_id} is {run.state} with {effects[run_id]} effect(s), after {texts}")
        if len(run.replies) != len(texts):
            faults.append(f"{run_id} has {len(run.replies)} of {len(texts)} replies")
    if (verified := site.cli("verify", "--all")).returncode:
        faults.append(f"verify --all failed: {verified.stdout[-2000:]}{verified.stderr}")
    return faults


if __name__ == "__main__":
    raise SystemExit(main())
