"""`make test` guards every promise.

The marks are read from the modules and not from this run's selection, so any subset gets the same answer.
"""

import re
from fnmatch import fnmatch
from importlib import import_module

import pytest

from tests.promises import ROOT, guarded_by, promised

MAY_NOT_RUN = {"slow", "skip", "skipif", "xfail"}


def marks_of(owner):
    marks = getattr(owner, "pytestmark", [])
    return marks if isinstance(marks, list) else [marks]


def always_runs(marks):
    def has_a_case(mark):
        return any(always_runs(getattr(case, "marks", ())) for case in mark.args[1])

    if any(mark.name in MAY_NOT_RUN for mark in marks):
        return False
    return all(has_a_case(mark) for mark in marks if mark.name == "parametrize")


def modules_of_make_test(config):
    clients = re.search(r"(?m)^CLIENTS := (.*)", (ROOT / "Makefile").read_text())[1].split()
    for found in sorted((ROOT / "tests").rglob("test_*.py")):
        path = found.relative_to(ROOT)
        is_apart = any(fnmatch(part, pattern) for part in path.parts for pattern in config.getini("norecursedirs"))
        if not is_apart and not any(path.is_relative_to(folder) for folder in clients):
            yield import_module(".".join(path.with_suffix("").parts))


def test_no_promise_lacks_a_test_in_make_test(pytestconfig):
    guarded = set()
    for module in modules_of_make_test(pytestconfig):
        for name, test in vars(module).items():
            if name.startswith("test_") and always_runs(marks := marks_of(module) + marks_of(test)):
                guarded |= guarded_by(marks)
    assert promised(), "the manual's list was not found"
    assert [number for number in promised() if number not in guarded] == []


@pytest.mark.parametrize(
    "mark",
    [
        pytest.mark.slow,
        pytest.mark.skipif(False, reason="on another machine"),
        pytest.mark.parametrize("size", [pytest.param(1, marks=pytest.mark.slow)]),
    ],
    ids=lambda mark: mark.name,
)
def test_one_that_may_not_run_does_not_pass_for_a_guard(mark):
    assert not always_runs([pytest.mark.promise(1), mark])
