"""`make benchmark`: each figure beside its baseline, measured in the same run. Exits 1 if a target is missed."""

import argparse
from pathlib import Path

from experiments import at_size, memory, neighbours, throughput

AT_SIZE = {"index": at_size.list_and_rebuild, "size": at_size.everyday}
PARTS = {
    "latency": throughput.latency,
    "drain": throughput.drain,
    **AT_SIZE,
    "neighbours": neighbours.measure,
    "memory": memory.measure,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS, action="append", help="run this part alone; may be repeated")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the runs of index and size there, for reuse")
    options = parser.parse_args()
    print("| Work | Gateway | Baseline | Ratio | Target |\n|---|---|---|---|---|")
    missed = False
    for name in options.only or PARTS:
        for row in PARTS[name](options.keep) if name in AT_SIZE else PARTS[name]():
            missed |= not row.met
            reach = row.reach if row.met else f"{row.reach}: **missed**"
            print(f"| {row.work} | {row.ours} | {row.baseline} | {row.figure} | {reach} |", flush=True)
    return int(missed)


if __name__ == "__main__":
    raise SystemExit(main())
