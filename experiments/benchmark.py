"""`make benchmark`: each figure beside its baseline, measured in the same run. Exits 1 if a guard fails."""

import argparse
from pathlib import Path

from experiments import at_size, far_away, memory, throughput

AT_SIZE = {"list": at_size.listing, "size": at_size.everyday}
PARTS = {
    "latency": throughput.latency,
    "far": far_away.latency,
    "idle": far_away.idle,
    "waiting": far_away.waiting,
    "drain": throughput.drain,
    **AT_SIZE,
    "memory": memory.measure,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS, action="append", help="run this part alone; may be repeated")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the runs of list and size there, for reuse")
    options = parser.parse_args()
    print("| Work | Gateway | Baseline | Ratio | Guard |\n|---|---|---|---|---|")
    failed = False
    for name in options.only or PARTS:
        for row in PARTS[name](options.keep) if name in AT_SIZE else PARTS[name]():
            failed |= not row.met
            reach = row.reach if row.met else f"{row.reach}: **failed**"
            print(f"| {row.work} | {row.ours} | {row.baseline} | {row.figure} | {reach} |", flush=True)
    return int(failed)


if __name__ == "__main__":
    raise SystemExit(main())
