"""Writes that survive a power cut, readable by their owner alone."""

import fcntl
import logging
import os
import secrets
import time
from collections.abc import Callable
from pathlib import Path

log = logging.getLogger(__name__)

_CHUNK = 64 * 1024
_WAITS = (1, 2, 4, 8, 16, 30, 30, 30, 30, 30)  # Seconds: three minutes for someone to free the disk.
# On macOS, fsync stops at the drive's cache.
_FULL_SYNC: int | None = getattr(fcntl, "F_FULLFSYNC", None)


def sync(descriptor: int) -> None:
    if _FULL_SYNC is None:
        os.fsync(descriptor)
    else:
        fcntl.fcntl(descriptor, _FULL_SYNC)


def sync_folder(folder: Path | str) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        sync(descriptor)
    finally:
        os.close(descriptor)


def make_folder(folder: Path) -> Path:
    if not folder.is_dir():
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        sync_folder(folder.parent)
    return folder


def read(path: Path | str) -> bytes:
    """A file's bytes, by `os.read`: a file object takes twice the system calls, each of which may switch threads."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return b"".join(iter(lambda: os.read(descriptor, _CHUNK), b""))
    finally:
        os.close(descriptor)


def write(path: Path | str, data: bytes, *, flags: int = os.O_CREAT | os.O_TRUNC, synced: bool = True) -> None:
    """Write in place. The caller syncs the folder if the name is new."""
    descriptor = os.open(path, os.O_WRONLY | flags, 0o600)
    try:
        view = memoryview(data)
        while view:
            view = view[os.write(descriptor, view) :]
        if synced:
            sync(descriptor)
    finally:
        os.close(descriptor)


def append(path: Path | str, data: bytes) -> None:
    write(path, data, flags=os.O_APPEND)


def replace(path: Path, data: bytes, *, synced: bool = True) -> None:
    """A reader sees the old content or the new, never a part."""
    temporary = path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
    try:
        write(temporary, data, synced=synced)
        temporary.replace(path)
    except OSError:
        temporary.unlink(missing_ok=True)
        raise
    if synced:
        sync_folder(path.parent)


def insist(store: Callable[[], object], what: str) -> None:
    """Wait out a full disk, for a fact that exists nowhere else."""
    for wait in _WAITS:
        try:
            store()
            return
        except OSError as error:
            log.error("%s, but that cannot be stored yet: %s", what, error)
            time.sleep(wait)
    store()
