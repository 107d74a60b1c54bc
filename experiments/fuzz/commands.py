"""Shell text and scripts: which calls `hook --only` asks about, and which code a command is bound to.

Nothing is executed. The text may name any path, so an audit hook keeps the finder from reading outside its folder.
"""

import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from random import Random
from typing import Any

from experiments.fuzz.target import Target, as_text, takes_linear_time
from gateway.doors.bound_command import of_command, of_tool_call
from gateway.doors.hook_events import HookEvent
from gateway.doors.hook_filter import Only

# A shell may read each of these as `git push`.
PUSHES = ("git push", "git 'pu's'h'", 'g""it p""ush', "gi\\t p\\ush", "git pu?h", "git pus[h]", "/usr/bin/git pus*")
FILES = {
    "lib.sh": "true\n",
    "helper.py": "",
    "Makefile": "all:\n\tsh lib.sh\n",
    "tools/__init__.py": "from . import inner\n",
    "tools/inner.py": "",
    "tools/index.js": "require('../lib.js')\n",
}
SEEDS = [
    "cd tools && node index.js; make -C .. all | tee out",
    'A=1 sudo -u ana bash -c "source $(dirname "$0")/lib.sh" # why',
    "python3 -m tools.inner --file=helper.py *.sh; cat lib.sh | sh",
    "ls -l 'a b' src/* 2>&1",
    "import sys, tools.inner\nfrom .tools import *\nsys.path.insert(0, 'tools')\nsubprocess.run(['sh', 'lib.sh'])",
    "import_module('tools')\nx = f'{1}.sh'",
]


class Fence:
    """While it is up, no program starts, and nothing is opened or listed outside the folder and Python's own files."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._is_up = folder, False
        self._allowed = tuple(f"{os.path.realpath(one)}/" for one in (folder, sys.prefix, Path(os.__file__).parent))
        sys.addaudithook(self._audit)

    @contextmanager
    def up(self) -> Iterator[None]:
        with chdir(self._folder):
            self._is_up = True
            try:
                yield
            finally:
                self._is_up = False

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if not self._is_up:
            return
        if event in ("open", "os.scandir", "os.listdir") and not isinstance(arguments[0], int):
            if not f"{os.path.realpath(arguments[0])}/".startswith(self._allowed):
                raise PermissionError(arguments[0])
        elif event in ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn"):
            assert arguments[0] == "git" and "rev-parse" in arguments[1], arguments  # It only asks for the commit.
            raise PermissionError(arguments[0])


def shell(folder: Path) -> Target:
    for name, text in FILES.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    only, fence = Only(["git push"]), Fence(folder)

    def call(command: str) -> dict[str, Any]:
        return {"tool_name": "Bash", "tool_input": {"command": command}, "cwd": str(folder)}

    def filtered(data: bytes) -> None:
        random = Random(zlib.crc32(data))
        before, _, after = as_text(data).partition("\n")
        opening, closing = random.choices(("\n", ";", "&&", "|"), k=2)
        assert only.matches(HookEvent(call(f"{before}{opening}{random.choice(PUSHES)}{closing}{after}")))

    def as_command(data: bytes) -> None:
        with fence.up():
            assert "file:lib.sh" in of_tool_call(call(f"sh lib.sh\n{as_text(data)}")).digests

    def as_arguments(data: bytes) -> None:
        with fence.up():
            assert "file:lib.sh" in of_command(["cat", "lib.sh", *os.fsdecode(data).split("\0")]).digests

    def as_script(data: bytes) -> None:
        (folder / "main.sh").write_bytes(data.replace(b"\0", b"") + b"\n. ./lib.sh\n")
        with fence.up():
            assert "file:lib.sh" in of_tool_call(call("sh main.sh")).digests

    def as_python(data: bytes) -> None:
        (folder / "main.py").write_bytes(b"import helper\n" + data)
        with fence.up():
            assert "file:helper.py" in of_tool_call(call("python main.py")).digests

    def check(data: bytes) -> None:
        """The first byte says what the rest is."""
        read = (filtered, as_command, as_arguments, as_script, as_python)[sum(data[:1]) % 5]
        try:
            read(data[1:])
            takes_linear_time(read, data[1:], one_in=500)
        finally:
            for name in ("main.sh", "main.py"):
                (folder / name).unlink(missing_ok=True)

    return Target(check, [f"{kind}{seed}".encode() for kind in range(5) for seed in SEEDS], longest=2048)
