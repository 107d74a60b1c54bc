"""`make benchmark`: each figure beside its baseline, measured in the same run. Exits 1 if a target is missed."""

import argparse

from experiments import at_size, memory, neighbours, throughput

PARTS = {
    "latency": throughput.latency,
    "drain": throughput.drain,
    "size": at_size.measure,
    "neighbours": neighbours.measure,
    "memory": memory.measure,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS, action="append", help="run this part alone; may be repeated")
    print("| Work | Gateway | Baseline | Ratio | Target |\n|---|---|---|---|---|")
    missed = False
    for name in parser.parse_args().only or PARTS:
        for row in PARTS[name]():
            missed |= not row.met
            reach = row.reach if row.met else f"{row.reach}: **missed**"
            print(f"| {row.work} | {row.ours} | {row.baseline} | {row.figure} | {reach} |", flush=True)
    return int(missed)


if __name__ == "__main__":
    raise SystemExit(main())
