"""What release 0.1.0 left on disk, opened by today's command. `tests/fixtures/make_release.py` tells what is in it.

Stored runs expire, so the command runs under libfaketime. Its clock starts a minute after the scheduled runs were due:
every one of them starts at the first poll, unless a stop is heard. The mailbox is the bench's, so to the gateway it has
been renumbered. It holds none of the mail that the release had read, so a parked stop can only come from the disk.
"""

import json
import os
import subprocess
import sys
import tarfile
import time
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path

from tests.assistant.model import KEY, Model
from tests.bench import GATEWAY, PASSWORD
from tests.chat.bridge import SECRET
from tests.chat.parts import free_endpoint
from tests.faketime import FAKED
from tests.site import Site

FIXTURE = Path(__file__).parents[1] / "fixtures" / "release-0.1.0"
RECORDED = json.loads((FIXTURE / "recorded.json").read_text())
RUNS = {name: run["run_id"] for name, run in RECORDED["runs"].items()}
STOPPED_AT, DUE_AT = (datetime.fromisoformat(RECORDED[name]) for name in ("stopped_at", "due_at"))

_SHOW_EACH = """
import sys, gateway.cli
for run in sys.argv[1:]:
    assert not gateway.cli.app(["show", run], standalone_mode=False)
    print(end="\\0")
"""


class Installation:
    def __init__(self, site, model):
        self.site, self.model, self._root = site, model, site.folder.parent
        self._ahead = round((DUE_AT + timedelta(minutes=1)).timestamp() - time.time())
        with tarfile.open(FIXTURE / "stored.tar.xz") as archive:
            archive.extraction_filter = getattr(tarfile, "data_filter", None)  # Python 3.11.4 brought it.
            archive.extractall(self._root)
        for path in site.folder.rglob("*"):  # libfaketime moves the times of files as it moves the clock.
            os.utime(path, (path.stat().st_mtime - self._ahead,) * 2)
        site.configure(**RECORDED["config"])
        site.configure(bridge={"listen": free_endpoint()})
        site.bench.dns.records.update(RECORDED["dns"])
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("GATEWAY_")} | {
            **FAKED,
            "FAKETIME": f"{self._ahead:+}",
            "GATEWAY_PASSWORD": PASSWORD,
            "GATEWAY_BRIDGE_SECRET": SECRET,
            "GATEWAY_PROPOSER": "agent",
            "XDG_STATE_HOME": str(self._root / "state"),
            "ANTHROPIC_BASE_URL": model.url,
            "ANTHROPIC_API_KEY": KEY,
            "no_proxy": "127.0.0.1",
        }
        self.deliver("unread", STOPPED_AT)

    def deliver(self, folder, at):
        with self.site.bench.imap(GATEWAY) as client:
            for path in sorted((self._root / folder).iterdir()):
                client.append("INBOX", path.read_bytes(), msg_time=at)

    def gateway(self, *arguments, **options):
        return _output(self.site.cli(*arguments, env=self.environment, **options))

    def states(self):
        """By the name that the fixture gives the run."""
        listed = {run["run_id"]: run["state"] for run in json.loads(self.gateway("list", "--json"))}
        return {name: listed.get(run) for name, run in RUNS.items()}

    def timelines(self):
        """What `show` prints for each run. One process prints them all, to be quick."""
        command = [sys.executable, "-c", _SHOW_EACH, *RUNS.values()]
        shown = subprocess.run(command, cwd=self.site.folder, env=self.environment, capture_output=True, text=True)
        return dict(zip(RUNS, _output(shown).split("\0")[:-1], strict=True))

    def effects(self):
        """The names of the runs whose script has run, under either version."""
        names = {run: name for name, run in RUNS.items()}
        return sorted(names[run] for run in self.site.effects())


@contextmanager
def upgraded(bench, folder):
    with Model() as model, Site(bench, folder / "site") as site:
        yield Installation(site, model)


def _output(finished):
    assert finished.returncode == 0 and "Traceback" not in finished.stderr, finished.stdout + finished.stderr
    return finished.stdout
