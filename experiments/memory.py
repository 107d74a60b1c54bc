"""Whether the memory of `serve` stays level. Every run is real: it mails the request, reads the yes, runs the script
and mails the receipt.

The peak is guarded. The growth over the second half of the runs is only reported: each end of that half is the median
of the samples over the 5% of the runs before it.
"""

import sys
import time
from collections.abc import Iterator
from statistics import median

from experiments.rig import Row, freeze_only, fresh_site, resident_mb, serve
from gateway.core.headers import OWN_MARK, Headers
from tests.bench import GATEWAY, parse
from tests.site import GABRIEL, Site

RUNS = 10_000
MOST_MB = 100
_BACKLOG, _SAMPLE_EVERY, _PATIENCE = 50, 20, 120


def measure(runs: int = RUNS) -> Iterator[Row]:
    with fresh_site() as site:
        service = serve(site)
        samples = [resident_mb(service) for done in finished(site, runs) if done % _SAMPLE_EVERY == 0]
        assert len(set(site.effects())) == len(site.effects()) == len(site.indexed("state = 'done'")) == runs
    half, window = len(samples) // 2, max(1, len(samples) // 20)
    middle, end = median(samples[half - window : half]), median(samples[-window:])
    peak, slope = max(samples), (end - middle) * 1024 / (runs / 2)
    work = f"Memory of `serve` over {runs:,} runs"
    yield Row(f"{work}, at its peak", f"{peak:.1f} MB", reach=f"< {MOST_MB} MB", met=peak < MOST_MB)
    grown = f"{slope:.2f} kB a run ({middle:.1f} → {end:.1f} MB)"
    yield Row(f"{work}, growth in the second half", grown)


def finished(site: Site, runs: int) -> Iterator[int]:
    """Keep a backlog of proposals, and approve each request as it arrives. Yields the count at each receipt."""
    answered: set[str] = set()
    proposed = done = 0
    heard_at = time.monotonic()
    while done < runs:
        if proposed < min(runs, done + _BACKLOG):
            _freeze(site, proposed := proposed + 1)
        elif not site.bench.accepted:
            assert time.monotonic() < heard_at + _PATIENCE, f"the service has sent nothing since run {done}"
            time.sleep(0.05)
        while site.bench.accepted:
            if (mail := site.bench.accepted.pop(0)).auth_user != GATEWAY:
                continue
            heard_at = time.monotonic()
            if (run_id := Headers(mail.raw).get(OWN_MARK.lower())) in answered:
                answered.remove(run_id)
                yield (done := done + 1)
            else:
                answered.add(run_id)
                site.bench.reply(parse(mail.raw), "Approved, thanks", GABRIEL)


def _freeze(site: Site, number: int) -> None:
    freeze_only(site, decision_scope="deploy", summary=f"Deploy build {number}", payload={"build": number})


if __name__ == "__main__":
    for row in measure(*map(int, sys.argv[1:])):
        print(f"{row.work}: {row.ours}")
