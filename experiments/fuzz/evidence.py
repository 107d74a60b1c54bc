"""What is read back as evidence: a run's log, the record, and receipts as single mails or in an mbox."""

import json
import tarfile
from contextlib import suppress
from pathlib import Path

from experiments.fuzz.target import TESTS, Target, takes_linear_time
from gateway.audit.verify.receipt import read_receipts
from gateway.audit.verify.record import Collection
from gateway.core import eventlog
from gateway.core.errors import Damaged, GatewayError
from gateway.core.jsontext import sha256
from gateway.core.run import Run
from gateway.core.times import stamp
from gateway.store.record import RECORD

FIXTURES = TESTS / "fixtures"


def chained(data: bytes) -> bytes:
    """The lines with their chain mended. Otherwise every changed log would be refused at its hashes."""
    lines: list[bytes] = []
    for seq, line in enumerate(data.splitlines(), 1):
        with suppress(ValueError, TypeError, RecursionError):
            place = {"seq": seq, "prev": sha256(lines[-1]) if lines else eventlog.GENESIS}
            line = json.dumps(json.loads(line) | place).encode()
        lines.append(line)
    return b"".join(line + b"\n" for line in lines)


def evidence(folder: Path) -> Target:
    (export := folder / "export").mkdir()

    def log(data: bytes) -> None:
        """A log is damaged, or else it is a run whose times can be compared."""
        eventlog.salvage(data)
        with suppress(Damaged):
            run = Run.replay(eventlog.parse_log(whole := chained(data)))
            assert b"".join(event.line + b"\n" for event in run.events) == whole
            stamp(max(event.at for event in run.events))

    def record(data: bytes) -> None:
        """Whatever is wrong with it comes as a report."""
        (export / RECORD).write_bytes(chained(data))
        list(Collection(export).reports())

    def receipts(data: bytes) -> None:
        (file := folder / "receipt").write_bytes(data)
        with suppress(GatewayError):
            assert all(len(bytes.fromhex(receipt.head)) == 32 for receipt in read_receipts(file))

    def check(data: bytes) -> None:
        """The first line says what the rest is."""
        kind, _, rest = data.partition(b"\n")
        read = {b"log": log, b"record": record}.get(kind, receipts)
        read(rest)
        takes_linear_time(read, rest, one_in=500)

    logs = [path.read_bytes() for path in sorted(FIXTURES.glob("format-*/runs/*/events.jsonl"))[::3]]
    mails = [path.read_bytes() for path in sorted(FIXTURES.glob("format-2/runs/*/mail/*receipt.eml"))[:1]]
    with tarfile.open(FIXTURES / "release-0.1.0" / "stored.tar.xz") as stored:
        files = {one.name: file.read() for one in stored if one.isfile() and (file := stored.extractfile(one))}
    logs += [content for name, content in files.items() if name.endswith("events.jsonl")]
    mails += [content for name, content in files.items() if name.endswith("receipt.eml")][:1]
    entries = files[f"site/runs/.state/{RECORD}"].splitlines(keepends=True)
    run, digest = "20261225T140914Z-6m3vvmdh", "0123abcd" * 8
    proof = f"X-Approval-Gateway-Proof: Run {run}; Plan hash {digest}; Log head {digest}; Record 1 {digest}\n\n"
    footer = f"Subject: Done\n\n> Run {run}\n> Record #1: {digest}\n> Log head (event 2): {digest}\n> Runs: [1]\n"
    mails += [
        text.encode() for text in (f"From a\n{proof}\nFrom b\n{footer}", f"Content-Type: message/rfc822\n\n{proof}")
    ]
    period = {"by": "a", "since": "2026-01-01T00:00:00.000Z", "until": None, "covers": 1, "still_open": [run]}
    further = {
        "pruned": {"run_id": run, "by": "a", "head": digest},
        "recovered": {"entry": entries[-1].decode().strip()},
        "exported": period | {"held_back": [], "quoted": [], "ended_since": None, "table_sha256": digest},
    }
    at = "2027-01-05T09:00:00.000Z"
    last = "".join(json.dumps({"at": at, "type": name, "data": data}) + "\n" for name, data in further.items()).encode()
    records = [b"".join(entries[start : start + 4]) + end for start in (0, 4, 8) for end in (b"", last)]
    kinds = {b"log\n": logs, b"record\n": records, b"mail\n": mails}
    return Target(check, [kind + seed for kind, seeds in kinds.items() for seed in seeds], longest=16384, is_json=True)
