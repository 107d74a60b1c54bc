"""What the experiments share."""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from gateway.core.proposal import make_proposal
from gateway.flow import freeze
from tests.bench import PASSWORD, MailBench
from tests.site import Site


@dataclass(frozen=True)
class Row:
    work: str
    ours: str
    baseline: str = ""
    figure: str = ""
    reach: str = ""
    met: bool = True


def ratio(work: str, ours: float, baseline: float, most: float | None = None) -> Row:
    """Times are in seconds. Without `most`, the ratio is reported and guards nothing."""
    figures = work, ms(ours), ms(baseline), f"{ours / baseline:.2f}×"
    return Row(*figures) if most is None else Row(*figures, f"≤ {most:.3g}×", ours <= most * baseline)


def ms(seconds: float) -> str:
    return f"{seconds * 1000:,.{1 if seconds < 0.1 else 0}f} ms"


def timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


@contextmanager
def fresh_site(*more_users: str) -> Iterator[Site]:
    os.environ["GATEWAY_PASSWORD"] = PASSWORD
    with (
        MailBench(more_users=more_users) as bench,
        tempfile.TemporaryDirectory() as folder,
        Site(bench, Path(folder) / "site") as site,
    ):
        if not bench.is_dovecot:
            raise SystemExit("This needs Dovecot. Install dovecot-imapd.")
        site.configure(max_requests_per_hour=1_000_000)
        yield site


def freeze_only(site: Site, **fields: object) -> str:
    """A new run whose request is left for the service to mail, as when SMTP was down at the proposal."""
    checked = freeze.checked(site.app, freeze.draft(site.app, make_proposal(fields), {}, "agent"))
    with site.app.store.lock("propose"):
        return freeze.freeze(site.app, checked).id


def serve(site: Site) -> subprocess.Popen[str]:
    return site.spawn("serve", stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def resident_mb(process: subprocess.Popen[str]) -> float:
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(process.pid)])) / 1024
