"""What operators and auditors do."""

import shutil
import tempfile
from pathlib import Path

from typer.testing import CliRunner

from gateway.cli import app


def command(*arguments):
    """The exit code and the output. It runs in this process, which is quick."""
    result = CliRunner().invoke(app, [str(argument) for argument in arguments])
    return result.exit_code, result.output + str(result.exception or "")


def verify_all(site, *options):
    return command("verify", "--all", "--config", site.config_file, *options)


def back_up(site, folder=""):
    """Returns the function that restores it."""
    live, backup = site.runs / folder, Path(tempfile.mkdtemp(dir=site.folder)) / "backup"
    shutil.copytree(live, backup, ignore=shutil.ignore_patterns(".cache"))

    def restore():
        site.restart()
        shutil.rmtree(live)
        shutil.copytree(backup, live)

    return restore
