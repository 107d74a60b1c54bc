import gc
import logging
from datetime import timedelta

import pytest

from tests.bench import PASSWORD, MailBench
from tests.promises import guarded_by, promised
from tests.site import Site

gc.set_threshold(50_000)  # The SDKs make a large heap, which the usual 700 would have searched again and again.


def pytest_addoption(parser):
    about = "run only the tests that guard this promise; may be repeated"
    parser.addoption("--promise", type=int, choices=promised(), action="append", default=[], help=about)


def pytest_collection_modifyitems(config, items):
    known, wanted = set(promised()), set(config.getoption("promise"))
    kept, dropped = [], []
    for item in items:
        guarded = guarded_by(item.iter_markers())
        if unknown := guarded - known:
            raise pytest.UsageError(f"{item.nodeid} is marked with a promise that the manual lacks: {unknown}")
        (dropped if wanted and not wanted & guarded else kept).append(item)
    config.hook.pytest_deselected(items=dropped)
    items[:] = kept


@pytest.fixture(scope="session")
def running_bench():
    with MailBench() as bench:
        yield bench


@pytest.fixture(scope="session", autouse=True)
def state_home(tmp_path_factory):
    """The record's copy goes to the user's state folder, and must not go to that of whoever runs the tests."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(autouse=True)
def logging_as_found():
    """A command that runs in this process sets logging up, and the next test must not inherit that."""
    handlers, level = list(logging.root.handlers), logging.root.level
    yield
    for added in set(logging.root.handlers) - set(handlers):
        if type(added) is logging.StreamHandler:
            logging.root.removeHandler(added)
    logging.root.setLevel(level)
    logging.getLogger("gateway").setLevel(logging.NOTSET)


@pytest.fixture(autouse=True)
def quick_taps(request, monkeypatch):
    """A tap starts its run at once, except in the tests of that very wait."""
    if "real_taps" not in request.fixturenames:
        monkeypatch.setattr("gateway.core.approval.GESTURE_WAIT", timedelta())


@pytest.fixture
def real_taps():
    pass


@pytest.fixture
def bench(running_bench):
    running_bench.reset()
    return running_bench


@pytest.fixture
def site(bench, tmp_path, monkeypatch):
    for name in ("GATEWAY_CONFIG", "GATEWAY_URL", "GATEWAY_API_KEY", "GATEWAY_PROPOSER", "PLANT_MAIL_IGUAL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("GATEWAY_PASSWORD", PASSWORD)
    with Site(bench, tmp_path / "site") as site:
        yield site
