"""Many ended runs, made quickly from one real run.

Each copy has its own id, times, digests and message ids, a log that chains, and every file that its log names, with
the hash that it names. Those files are hard links to the original's, so `verify` would tell that the plan is another's.
"""

# ruff: noqa: PTH102, PTH123 (pathlib would double the time)
import hashlib
import os
import re
import shutil
from datetime import datetime, timedelta
from pathlib import Path

from gateway.store.folder import HEAD, LOG, RunFolder
from gateway.store.runs import new_run_id

APART = timedelta(minutes=5)
_MOST_LINKS = 50_000  # ext4 allows 65,000 to a file.


def multiply(original: Path, count: int, into: Path) -> None:
    """Put `count` copies of the run into a runs folder, the newest of them two days old."""
    run = RunFolder(original).read()
    log = (original / LOG).read_text().replace("%", "%%")
    frozen = run.frozen
    digests = [frozen.token_sha256, frozen.proposal_sha256, frozen.effect_sha256, run.terms.plan_hash]
    digests += [id[1:33] for id in run.message_ids]
    minutes = {text: datetime.fromisoformat(text) for text in re.findall(r"\d{4}-\d\d-\d\dT\d\d:\d\d", log)}
    for value in (run.id, *digests, *minutes, *(event.hash for event in run.events)):
        log = log.replace(value, f"%({value})s")
    lines = list(zip(log.splitlines(), run.events, strict=True))

    source = str(original)
    for number in range(count):
        age = timedelta(days=2) + APART * (count - number)
        run_id = new_run_id(run.terms.created_at - age)
        own = {run.id: run_id} | {text: (at - age).isoformat(timespec="minutes") for text, at in minutes.items()}
        own |= {value: hashlib.sha256(f"{value}{run_id}".encode()).hexdigest()[: len(value)] for value in digests}
        chain = []
        for line, event in lines:
            chain.append((line % own).encode())
            head = own[event.hash] = hashlib.sha256(chain[-1]).hexdigest()

        folder = f"{into}/{run_id}"
        os.mkdir(folder)
        os.mkdir(f"{folder}/mail")
        _write(f"{folder}/{LOG}", b"\n".join(chain))
        _write(f"{folder}/{HEAD}", head.encode())
        is_source = number % _MOST_LINKS == 0
        for path in run.files:
            (shutil.copyfile if is_source else os.link)(f"{source}/{path}", f"{folder}/{path}")
        source = folder if is_source else source


def _write(path: str, lines: bytes) -> None:
    with open(path, "wb", buffering=0) as file:
        file.write(lines + b"\n")
