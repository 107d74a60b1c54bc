"""What a power cut can leave of a folder. Only the standard library is wrapped.

A file's bytes, and a folder's names, are safe once that very file or folder has been synced. Anything else may be on
the disk or not, each on its own, and a file may be half written. Between two syncs nothing becomes safe, so the moment
before each sync, and before each effect on the world, stands for all those since the one before.

One thing is taken on trust, as on any journalling file system: a rename between two folders never loses the file.
"""

import os
import stat
import sys
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Cut:
    where: str
    tree: tuple  # Pairs of a path and its bytes, or None for a folder.
    world: object  # Whatever `observe` saw outside the folder at that moment.

    def lay_out(self, root):
        for name, content in self.tree:
            (root / name).mkdir() if content is None else (root / name).write_bytes(content)


class Disk:
    """Watches `root`. Syncs that are called from the place named in `skip` are taken out."""

    def __init__(self, root, monkeypatch, observe, *, skip=None):
        self.cuts, self.syncs = {}, []
        self._root, self._observe, self._skip = root, observe, skip
        self._pinned = {}  # Kept open, so that no inode's number is used twice.
        self._safe = self._scan()
        self._top = root.stat().st_ino
        monkeypatch.setattr(os, "fsync", self._fsync)

    def close(self):
        for descriptor in self._pinned.values():
            os.close(descriptor)

    def cut(self, where):
        now, world = self._scan(), self._observe()
        unsafe = [inode for inode, content in now.items() if content != self._safe.get(inode, type(content)())]
        choices = [{}, {inode: now[inode] for inode in unsafe}]
        for inode in unsafe:
            choices += [{inode: now[inode]}, {other: now[other] for other in unsafe if other != inode}]
            if isinstance(new := now[inode], bytes) and len(new) != len(old := self._safe.get(inode, b"")):
                torn = new[: (len(old) + len(new)) // 2]  # A write in place, within one sector, is whole or absent.
                choices += [choices[1] | {inode: torn}, choices[1] | {inode: torn.ljust(len(new), b"\0")}]
        lasting = _names(self._top, self._safe) & _names(self._top, now)
        for written in choices:
            tree = tuple(self._tree(self._top, Path(), self._safe | written))
            if lasting <= _names(self._top, self._safe | written):
                self.cuts.setdefault((tree, world), Cut(where, tree, world))

    def _fsync(self, descriptor):
        frame = sys._getframe(1)
        while frame.f_globals["__name__"] == "gateway.store.durable":
            frame = frame.f_back
        status = os.fstat(descriptor)
        kind = "folder" if stat.S_ISDIR(status.st_mode) else Path(f"/proc/self/fd/{descriptor}").readlink().name
        where = f"{frame.f_code.co_qualname}: {kind.partition('-')[0]}"
        if where != self._skip and status.st_ino in (now := self._scan()):
            self.syncs.append(where)
            self.cut(f"before {where}")
            self._safe[status.st_ino] = now[status.st_ino]

    def _scan(self):
        """By inode: a file's bytes, or a folder's names with their inodes and kinds. SQLite looks after its own."""
        found = {}
        for path in (self._root, *self._root.rglob("*")):
            if ".cache" not in path.parts:
                inode = self._pin(path)
                names = (child for child in path.iterdir() if child.name != ".cache") if path.is_dir() else None
                found[inode] = (
                    path.read_bytes() if names is None else {one.name: (self._pin(one), one.is_dir()) for one in names}
                )
        return found

    def _pin(self, path):
        if (inode := path.stat().st_ino) not in self._pinned:
            self._pinned[inode] = os.open(path, os.O_RDONLY)
        return inode

    def _tree(self, folder, at, disk):
        for name, (inode, is_folder) in sorted(disk.get(folder, {}).items()):
            yield at / name, None if is_folder else disk.get(inode, b"")
            if is_folder:
                yield from self._tree(inode, at / name, disk)


def _names(folder, disk):
    """The inodes that have a name, in `folder` or below it."""
    entries = disk.get(folder, {}).values()
    return {inode for inode, _ in entries}.union(*(_names(inode, disk) for inode, is_folder in entries if is_folder))
