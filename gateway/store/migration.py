"""Converts what release 0.1.0 stored into today's forms. No other module knows the old forms.

No marker says that the work is done: an old file is known by its name or its form, and is converted when it is found.
So a backup from that release is converted too, even if it was copied over a newer `.state/`.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from itertools import count
from pathlib import Path

from gateway.core.additions import Addition, Where, additions_in
from gateway.store import durable
from gateway.store.rest import Rest
from gateway.store.runs import Store
from gateway.store.signatures import Signatures
from gateway.store.state import Document

_BATCH = r"(\d+)-(\w+)\.jsonl", b"{}\n"
# By queue: the old name of an entry, which gives its number and its key, and the first line that the entry lacks.
_QUEUES = {
    "parked": (r"(\d+)\.([^.]+)\.reply", b""),
    "asks/waiting": (r"(\d+)\.(\w+)\.\w+", b""),
    "asks/unsent": (r"(\d{1,19})\.(\w+)", b""),
    "chat": _BATCH,
    "telegram": _BATCH,
    "bridge": _BATCH,
}
_OBSOLETE = (".state/digests-asked.json", ".state/digests-asked-in-chat.json", ".cache/config-passed")


def migrate(store: Store, gmail_token: Path | None = None) -> None:
    """Call this before any queue is read. If it is cut short, the next call finishes the work."""
    obsolete = [path for name in _OBSOLETE if (path := store.root / name).exists()]
    if obsolete or _old_entries(store) or _old_rests(gmail_token):
        with store.lock("migration"):
            for entry in _old_entries(store):
                _convert(*entry)
            for path, until in _old_rests(gmail_token).items():
                with suppress(OSError):  # At worst, Gmail asks for its pause again.
                    Rest(path).file.write(until)
            for path in obsolete:
                path.unlink(missing_ok=True)


def sift_signatures(store: Store, well_founded: Callable[[str, list[Addition]], list[Addition]]) -> None:
    """Mark each of a person's lines that is not well founded. The release took a tap as proof of any line."""
    old = Document(store.state / "signatures.json", lambda by: {one: additions_in(its) for one, its in by.items()})
    if old.read_if_sound():  # Today's file is a list of pairs, and does not read as that.
        with store.lock("signatures"):
            if people := old.read_if_sound():
                for person, lines in people.items():
                    sound = well_founded(person, lines)
                    lines[:] = [line if line in sound else line._replace(where=Where.UNPROVEN) for line in lines]
                Signatures(store).replace(people)


def _old_entries(store: Store) -> list[tuple[Path, int, str, bytes]]:
    return [
        (path, int(named[1]), named[2], first_line)
        for folder, (pattern, first_line) in _QUEUES.items()
        for path in sorted((store.state / folder).glob("[0-9]*"))
        if (named := re.fullmatch(pattern, path.name))
    ]


def _convert(old: Path, number: int, key: str, first_line: bytes) -> None:
    """The new name follows from the old, so a repeat writes the same file. A different entry is never overwritten."""
    content = first_line + old.read_bytes()
    places = (old.with_name(f"{later:020}.{key}") for later in count(number))
    durable.replace(next(path for path in places if not path.exists() or path.read_bytes() == content), content)
    old.unlink()
    durable.sync_folder(old.parent)  # Or a power cut could bring the old file back after the new entry was read.


def _old_rests(gmail_token: Path | None) -> dict[Path, float]:
    """The files beside Gmail's token that hold a bare time in place of JSON, each with that time."""
    found = {}
    for path in (Path(f"{gmail_token}.{kind}-after") for kind in ("retry", "send") if gmail_token):
        with suppress(OSError, ValueError):
            found[path] = datetime.fromisoformat(path.read_text()).timestamp()
    return found
