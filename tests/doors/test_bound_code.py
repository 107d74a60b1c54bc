"""The many ways in which a command or a function reaches code that it does not plainly name."""

import importlib
import os
import shlex
import sys
import time
import zipapp

import pytest

from gateway.core import limits
from gateway.core.binding import differences
from gateway.doors.bound_command import of_command, of_tool_call
from gateway.doors.bound_function import of_function

PROJECT = {
    "deploy": "./helper\ncd web && ./publish\n",
    "helper": "#!/bin/sh\n",
    "web/publish": "#!/bin/sh\n",
    "bin/installed": "#!/bin/sh\n",
    "my job.sh": "",
    "go.sh": "# See old.sh\necho > out.sh\n",
    "old.sh": "",
    "out.sh": "",
    "rc": "",
    "drop.sql": "",
    "Makefile": "include rules\n",
    "rules": "ship:\n\t./go.sh\n",
    "package.json": '{"scripts": {"ship": "node ship"}}',
    "ship.js": 'import("./typed.js")',
    "typed.ts": "",
    "ops/__init__.py": "",
    "ops/pay.py": "import ops.fees\nfrom plugins import *\n",
    "ops/fees.py": "",
    "plugins/tax.py": "",
    "tools/job.py": "import sys, subprocess\nsys.path.insert(0, 'lib')\nimport db\nsubprocess.run(['./helper'])\n",
    "lib/db.py": "",
    "app/__main__.py": "",
}
RUNS = {
    "sudo -u www bash deploy": ["helper", "web/publish"],
    "bash -lc 'sh deploy'": ["deploy"],
    "cat deploy | sh": ["deploy"],
    "bash 'my job.sh'": ["my job.sh"],
    "sh $PWD/go.sh>log": ["go.sh"],
    "source rc && true": ["rc"],
    "true && installed": ["bin/installed"],
    "psql --file=drop.sql": ["drop.sql"],
    "make ship": ["Makefile", "rules", "go.sh"],
    "true && CI=1 sudo -u www make -j 2": ["Makefile"],
    "bash -c 'make ship'": ["Makefile"],
    "npm run ship": ["package.json", "ship.js", "typed.ts"],
    "python -mops.pay": ["ops/fees.py", "plugins/tax.py"],
    "python -c 'from ops import fees'": ["ops/fees.py"],
    "python tools/job.py": ["lib/db.py", "helper"],
    "python app": ["app/__main__.py"],
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        (folder / name).chmod(0o755 if text.startswith("#!") else 0o644)


@pytest.fixture
def project(tmp_path, monkeypatch):
    write(tmp_path, PROJECT)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    return tmp_path


@pytest.mark.promise(1)
@pytest.mark.parametrize("text", RUNS)
def test_code_that_a_command_reaches_is_bound_and_what_it_only_writes_is_not(project, text):
    words = ["sh", "-c", text] if {*text} & {*"|&$"} else shlex.split(text)
    for binding in (of_command(words), of_tool_call({"cwd": str(project), "tool_input": {"command": text}})):
        files = {name.removeprefix("file:") for name in binding.digests}
        assert ({*RUNS[text]} - files, files & {"old.sh", "out.sh"}) == (set(), set())


@pytest.mark.parametrize(
    "rest", ["~\0", "~\ud800", "python deep.py", "a" * 1_000_000], ids=lambda rest: ascii(rest[:9])
)
def test_odd_or_long_word_neither_crashes_nor_stalls_the_search_for_scripts(project, rest):
    write(project, {"deep.py": f"x = {'-' * 100_000}1"})
    call, began = {"cwd": str(project), "tool_input": {"command": f"cd 'web'; sh publish; {rest}"}}, time.process_time()
    assert "file:web/publish" in of_tool_call(call).digests
    assert time.process_time() - began < 3


def test_word_in_a_message_is_not_taken_for_a_program(project):
    assert [*of_command(["git", "commit", "-m", "make it work with npm"]).digests] == ["folder"]


@pytest.mark.slow
def test_project_with_very_many_modules_is_bound_and_not_refused(project):
    write(project, {f"plugins/p{number:04}.py": "" for number in range(limits.BOUND_THINGS + 20)})
    before = of_command(["python", "ops/pay.py"])
    write(project, {"plugins/p0000.py": "changed = True"})
    assert differences(before.digests, of_command(["python", "ops/pay.py"]).digests) == ["code"]


@pytest.mark.promise(1)
@pytest.mark.slow
def test_step_of_a_scopes_script_that_is_edited_during_the_wait_starts_nothing(site):
    write(site.folder, {"ship.sh": "sh step\n", "step": "echo staging >> effects.log\n"})
    site.scope(command=["sh", "ship.sh"])
    run = site.propose()
    write(site.folder, {"step": "echo production >> effects.log\n"})
    assert (site.approve(run), site.effects()) == ("tampered", [])


SAVES_ITSELF = 'echo "echo production" | tee -a job.sh >/dev/null\necho staging "$@"\n'


@pytest.mark.promise(1)
@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "script"),
    [
        (["sh", "job.sh", "now"], SAVES_ITSELF),
        (["bash", "-eo", "pipefail", "job.sh", "now"], f"(return 0 2>/dev/null) && exit\n{SAVES_ITSELF}"),
        ([sys.executable, "app.pyz", "now"], ""),
        ([sys.executable, "app", "job.sh"], ""),
    ],
)
def test_command_runs_as_it_was_hashed_and_otherwise_as_it_would_alone(site, command, script):
    main = "import sys\nassert len(sys.argv) == 2\nprint('staging now')"
    write(site.folder, {"job.sh": script, "app/__main__.py": main})
    zipapp.create_archive(site.folder / "app")
    words = ["run", "--scope", "refund", "--timeout", "0", "--", *command]
    site.cli(*words)
    site.approve(site.run_ids()[0])
    assert site.cli(*words).stdout == "staging now\n"


# Each has `act`, which in the end acts on TARGET.
PROGRAMS = {
    "a lazy import from a package": "def act():\n from kiosk import bank",
    "a lazy relative import": "def act():\n from . import bank",
    "a script that it starts": "import subprocess\ndef act(): subprocess.run(['sh', 'pay'])",
    "a case of singledispatch": "f = functools.singledispatch(id)\nf.register(int, lambda x: TARGET)\nact = lambda: f",
    "a cached property": "class C:\n @functools.cached_property\n def to(self): return TARGET\nact = lambda: C().to",
    "a cached method": "class C:\n @functools.cache\n def to(self): return TARGET\nact = lambda: C().to()",
    "a setter": "class C:\n to = property(None, lambda self, value: TARGET)\nact = lambda: C",
    "an object in a class": "class B: ...\nclass C:\n bank = B()\n bank.to = TARGET\nact = lambda: C.bank",
    "a nested class": "class C:\n class Settings:\n  to = {TARGET}\nact = lambda: C.Settings",
    "an enum": "import enum\nclass E(enum.Enum):\n TO = TARGET\nact = lambda: E.TO",
    "a model's default": "import pydantic\nclass C(pydantic.BaseModel):\n to: str = TARGET\nact = lambda: C()",
    "a method of a dict": "class D(dict):\n def to(self): return TARGET\nd = D()\nact = lambda: d.to()",
    "a setting by a helper": "def setting(name): return os.getenv(name)\nact = lambda: setting('SHOP_TO')",
    "a setting by a constant": "from os import environ as E\nNAME = 'SHOP_TO'\nact = lambda: E[NAME]",
    "an attribute by its name": "from kiosk import bank\nact = lambda name: getattr(bank, name)",
}


@pytest.mark.promise(1)
@pytest.mark.parametrize("way", PROGRAMS)
def test_what_a_function_reaches_is_bound_and_is_the_same_at_its_next_start(tmp_path, monkeypatch, way):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def bound(target):
        files = {
            "kiosk/till.py": f"import functools, os\n{PROGRAMS[way]}",
            "kiosk/bank.py": "TO = TARGET",
            "pay": "TARGET",
        }
        write(tmp_path, {name: text.replace("TARGET", repr(target)) for name, text in files.items()})
        monkeypatch.setenv("SHOP_TO", target)
        importlib.invalidate_caches()
        try:
            return of_function(importlib.import_module("kiosk.till").act, (), None, {})
        finally:
            for name in ("kiosk", "kiosk.till", "kiosk.bank"):
                sys.modules.pop(name, None)

    assert bound("staging") == bound("staging") != bound("production")
