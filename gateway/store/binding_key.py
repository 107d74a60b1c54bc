"""The key of the hashes by which plans bind code, files and settings. If it is lost, open runs are asked again."""

import os
import secrets
from contextlib import suppress
from pathlib import Path

from gateway.core import binding
from gateway.core.binding import Hashes
from gateway.store import durable


def sealed(state: Path, digests: Hashes) -> dict[str, str]:
    """Digests as a plan keeps them. `state` is the `.state/` folder."""
    return binding.keyed(key_in(state / "binding.key"), digests) if digests else {}


def key_in(path: Path) -> bytes:
    """The key in a file, which is made if it is missing."""
    with suppress(FileNotFoundError):
        return durable.read(path)
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
    try:
        durable.write(draft, secrets.token_hex(32).encode())
        with suppress(FileExistsError):  # Another process was first, and its key stands.
            os.link(draft, path)
    finally:
        draft.unlink(missing_ok=True)
    durable.sync_folder(path.parent)
    return durable.read(path)
