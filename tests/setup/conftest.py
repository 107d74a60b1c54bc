import json
import logging
import os
import sys
from contextlib import ExitStack
from dataclasses import dataclass

import keyring
import pytest
from keyring.backends import fail

from gateway.cli import main


@dataclass
class Ran:
    code: int
    out: str
    err: str

    def findings(self, check=None, status=None):
        found = json.loads(self.out)["checks"]
        return [f for f in found if check in (None, f["check"]) and status in (None, f["status"])]

    def said(self, check, status):
        return " ".join(f"{finding['detail']} {finding['remedy']}" for finding in self.findings(check, status))


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """These commands write to the user's own folders and keyring. No test may reach the real ones."""
    path = tmp_path / "home"
    path.mkdir()
    monkeypatch.setenv("HOME", str(path))
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.fail.Keyring")
    keyring.set_keyring(fail.Keyring())  # This process may have chosen its backend already.
    for name in ("XDG_CONFIG_HOME", "GATEWAY_CONFIG", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(path)
    return path


@pytest.fixture
def gateway(monkeypatch, capsys):
    """The command, in this process, with a real pipe for its standard input."""

    def run(*arguments, piped="", left_open=False):
        read, write = os.pipe()
        with ExitStack() as stack:
            source, sink = stack.enter_context(os.fdopen(read)), stack.enter_context(os.fdopen(write, "w"))
            sink.write(piped)
            sink.flush() if left_open else sink.close()
            monkeypatch.setattr(sys, "stdin", source)
            monkeypatch.setattr(sys, "argv", ["gateway", *map(str, arguments)])
            with pytest.raises(SystemExit) as exit:
                main()
        return Ran(exit.value.code or 0, *capsys.readouterr())

    handlers = logging.root.handlers[:]
    yield run
    logging.root.handlers[:] = handlers  # The command's own writes to a stream that is about to be closed.


@pytest.fixture
def doctor(gateway, site):
    return lambda *arguments: gateway("doctor", "--json", "--config", site.config_file, *arguments)
