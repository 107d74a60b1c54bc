"""What a power cut can leave of a folder. Only the standard library is wrapped.

A file's bytes, and a folder's names, are safe once that very file or folder has been synced. Anything else may be on
the disk or not, each on its own, and a file may be half written. Between two syncs nothing becomes safe, so the moment
before each sync, and before each effect on the world, stands for all those since the one before.

One thing is taken on trust, as on any journalling file system: a rename between two folders is whole or absent.
"""

import os
import re
import stat
import sys
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Cut:
    where: str = field(compare=False)
    tree: tuple  # Pairs of a path and its bytes, or None for a folder.
    world: object  # Whatever `observe` saw outside the folder at that moment.

    def lay_out(self, root):
        for name, content in self.tree:
            (root / name).mkdir() if content is None else (root / name).write_bytes(content)


class Disk:
    """Watches `root`. A sync is named after the place that calls it, and what it syncs.

    It also has its path below the root, with a slash at the end for a folder.
    """

    def __init__(self, root, monkeypatch, observe):
        self.syncs = []
        self._moments = []  # Each is a name, the folder, the world, and the inode and path that are about to be synced.
        self._root, self._observe = root, observe
        self._pinned = {}  # Kept open, so that no inode's number is used twice.
        self._at_first = self._scan()
        self._top = root.stat().st_ino
        monkeypatch.setattr(os, "fsync", self._fsync)

    def close(self):
        for descriptor in self._pinned.values():
            os.close(descriptor)

    def mark(self, where):
        self._moments.append((where, self._scan(), self._observe(), None, ""))

    def cuts(self, without=None):
        """The latest come first. `without` takes syncs out, by their name or by a pattern for their path."""
        safe, cuts = dict(self._at_first), []
        for where, now, world, synced, path in self._moments:
            cuts += [Cut(where, tree, world) for tree in self._trees(safe, now)]
            if synced and not (without and (where == without or re.fullmatch(without, path))):
                safe[synced] = now[synced]
        return list(dict.fromkeys(reversed(cuts)))

    def _trees(self, safe, now):
        unsafe = [inode for inode, content in now.items() if content != safe.get(inode, type(content)())]
        choices = [{}, {inode: now[inode] for inode in unsafe}]
        for inode in unsafe:
            choices += [{inode: now[inode]}, {other: now[other] for other in unsafe if other != inode}]
            if isinstance(new := now[inode], bytes) and len(new) != len(old := safe.get(inode, b"")):
                torn = new[: (len(old) + len(new)) // 2]  # A write in place, within one sector, is whole or absent.
                choices += [
                    {inode: torn},
                    choices[1] | {inode: torn},
                    choices[1] | {inode: torn.ljust(len(new), b"\0")},
                ]
                if old.startswith(b'{"seq"'):  # A log may also be torn at the end of a line, and look whole.
                    ends = (at + 1 for at in range(len(old), len(new) - 1) if new[at] == ord("\n"))
                    choices += [choices[1] | {inode: new[:end]} for end in ends]
        lasting = _names(self._top, safe) & _names(self._top, now)
        for written in choices:
            if lasting <= _names(self._top, disk := _with_whole_renames(safe | written, now)):
                yield tuple(self._tree(self._top, Path(), disk))

    def _fsync(self, descriptor):
        frame = sys._getframe(1)
        while frame.f_globals["__name__"] == "gateway.store.durable":
            frame = frame.f_back
        status = os.fstat(descriptor)
        path, is_folder = Path(f"/proc/self/fd/{descriptor}").readlink(), stat.S_ISDIR(status.st_mode)
        kind = "folder" if is_folder else path.name
        where = f"{frame.f_code.co_qualname}: {kind.partition('-')[0]}"
        if status.st_ino in (now := self._scan()):
            self.syncs.append(where)
            below = f"{path.relative_to(self._root)}{'/' * is_folder}"
            self._moments.append((where, now, self._observe(), status.st_ino, below))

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


def _with_whole_renames(disk, now):
    """A file that has its new name has lost its old one."""

    def entries(folders):
        return {(at, *entry) for at, names in folders.items() if isinstance(names, dict) for entry in names.items()}

    stored, current = entries(disk), entries(now)
    moved = {file for _, _, file in stored & current}
    for at, name, file in stored - current:
        if file in moved:
            disk = disk | {at: {other: entry for other, entry in disk[at].items() if other != name}}
    return disk


def _names(folder, disk):
    """The inodes that have a name, in `folder` or below it."""
    entries = disk.get(folder, {}).values()
    return {inode for inode, _ in entries}.union(*(_names(inode, disk) for inode, is_folder in entries if is_folder))
