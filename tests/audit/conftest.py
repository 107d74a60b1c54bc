import json
import logging
import shutil
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

from gateway.cli import main

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format-1"
RECORDED = json.loads((FORMAT_1 / "recorded.json").read_text())


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def zone(monkeypatch):
    def set_zone(name):
        monkeypatch.setenv("TZ", name)
        time.tzset()

    set_zone("UTC")
    yield set_zone
    monkeypatch.undo()
    time.tzset()


@pytest.fixture
def gateway(tmp_path, monkeypatch, capsys, zone):
    """The command, in this process and in a folder with no config."""
    for name in ("GATEWAY_CONFIG", "GATEWAY_URL"):
        monkeypatch.delenv(name, raising=False)
    for name in ("HOME", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logging.root, "handlers", [])

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["gateway", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit:
            main()
        return Ran(exit.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def recorded():
    return RECORDED


@pytest.fixture
def copy(tmp_path):
    """Copy one of the stored runs, by its name in recorded.json, and return its folder."""

    def copy(name):
        run_id = RECORDED[name]["run_id"]
        return shutil.copytree(FORMAT_1 / "runs" / run_id, tmp_path / "runs" / run_id)

    return copy


@pytest.fixture
def archive(tmp_path, copy):
    """Every stored run, under a config. Returns their ids by name."""
    mailbox = 'address = "gateway@example.org"\nimap = "imaps://127.0.0.1:1"\nsmtp = "smtps://127.0.0.1:1"'
    (tmp_path / "gateway.toml").write_text(f"[mailbox]\n{mailbox}\n")
    return {name: copy(name).name for name in RECORDED}
