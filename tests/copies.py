"""Many ended runs, made quickly from one real run.

Each copy has its own id, times, digests and message ids, a log that chains, and every file that its log names, with
the hash that it names. Those files are hard links to the original's, so `verify` would tell that the plan is another's.
"""

# ruff: noqa: PTH102, PTH123 (pathlib would double the time)
import hashlib
import json
import os
import re
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

from gateway.core import record
from gateway.core.eventlog import GENESIS
from gateway.core.jsontext import dump
from gateway.core.plan import SHORT_HASH
from gateway.core.run import Run
from gateway.core.times import stamp
from gateway.store.folder import HEAD, LOG, RunFolder, fingerprint
from gateway.store.index import runs_table
from gateway.store.runs import Store, new_run_id

APART = timedelta(minutes=5)
_MOST_LINKS = 50_000  # ext4 allows 65,000 to a file.


def multiply(original: Path, count: int, into: Path) -> None:
    """Put `count` copies of the run into a runs folder, the newest of them two days old."""
    for _ in _copies(original, count, into):
        pass


def furnish(original: Path, count: int, into: Path) -> None:
    """Make a new runs folder of copies, with the record and the index that the gateway would take far longer over."""
    run, store = RunFolder(original).read(), Store(into)
    store.sync_record()  # An empty index, which will look only for folders that it lacks.
    store.index.close()
    row, marks = runs_table.summary(run)
    summary = _template(json.dumps([row, list(marks)]), run)
    steps = [_template(dump(step.data).decode(), run) for step in record.steps_of(run, set())]
    seq, prev, now = 0, GENESIS, stamp(datetime.now(UTC))
    with closing(sqlite3.connect(next(into.glob(".cache/*.sqlite")))) as db, db, store.record.path.open("wb") as file:
        db.execute("PRAGMA cache_size = -1000000")
        for own in _copies(original, count, into):
            row, marks = json.loads(summary % own)
            runs_table.put(db, runs_table.Summary(row, set(map(tuple, marks))))
            for step in steps:
                seq += 1
                line = f'{{"seq": {seq}, "at": "{now}", "type": "run_step", "prev": "{prev}", "data": {step % own}}}'
                file.write(f"{line}\n".encode())
                prev = _sha256(line)


def _copies(original: Path, count: int, into: Path) -> Iterator[dict[str, str]]:
    """Write each folder, and yield what stands in it for each of the original's values."""
    run = RunFolder(original).read()
    lines = [(_template(event.line.decode(), run), event.hash) for event in run.events]
    digests, minutes, original_print = _digests(run), _minutes(run), fingerprint(run)
    source = str(original)
    for number in range(count):
        age = timedelta(days=2) + APART * (count - number)
        run_id = new_run_id(run.terms.created_at - age)
        own = {run.id: run_id} | {text: (at - age).isoformat(timespec="minutes") for text, at in minutes.items()}
        own |= {value: _sha256(value + run_id)[: len(value)] for value in digests}
        own[run.terms.plan_hash[:SHORT_HASH]] = own[run.terms.plan_hash][:SHORT_HASH]
        log = head = ""
        for template, hash in lines:
            log += (line := template % own) + "\n"
            head = own[hash] = _sha256(line)
        own[original_print] = _sha256(f"{log}{head}\n")

        folder = f"{into}/{run_id}"
        os.mkdir(folder)
        os.mkdir(f"{folder}/mail")
        for name, text in ((LOG, log), (HEAD, f"{head}\n")):
            with open(f"{folder}/{name}", "wb", buffering=0) as file:
                file.write(text.encode())
        is_source = number % _MOST_LINKS == 0
        for path in run.files:
            (shutil.copyfile if is_source else os.link)(f"{source}/{path}", f"{folder}/{path}")
        source = folder if is_source else source
        yield own


def _template(text: str, run: Run) -> str:
    """For the % operator, with each value that is the run's own as a key."""
    hashes = [*(event.hash for event in run.events), fingerprint(run)]
    values = (run.id, *_digests(run), *hashes, *_minutes(run), run.terms.plan_hash[:SHORT_HASH])
    return re.sub("|".join(map(re.escape, values)), r"%(\g<0>)s", text.replace("%", "%%"))


def _digests(run: Run) -> list[str]:
    frozen, ids = run.frozen, [id[1:33] for id in run.message_ids]
    return [frozen.token_sha256, frozen.proposal_sha256, frozen.effect_sha256, run.terms.plan_hash, *ids]


def _minutes(run: Run) -> dict[str, datetime]:
    log = b"".join(event.line for event in run.events).decode()
    return {text: datetime.fromisoformat(text) for text in re.findall(r"\d{4}-\d\d-\d\dT\d\d:\d\d", log)}


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
