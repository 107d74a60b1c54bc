"""What the experiments share."""

import os
import random
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.bench import PASSWORD, MailBench
from tests.site import GABRIEL, RECORD_EFFECT, SOFI, Site

SCRIPTS = [["approve"]] * 6 + [["approve", "approve"], ["reject"], ["hmm", "approve"], ["hmm", "no"]]


@dataclass(frozen=True)
class Row:
    work: str
    ours: str
    baseline: str = ""
    figure: str = ""
    reach: str = ""
    met: bool = True


def ratio(work: str, ours: float, baseline: float, reach: float, *, or_more: float = 0) -> Row:
    """Times are in seconds."""
    met = ours <= reach * baseline or ours - baseline <= or_more
    target = f"≤ {reach:g}×" + (f", or ≤ {ms(or_more)} more" if or_more else "")
    return Row(work, ms(ours), ms(baseline), f"{ours / baseline:.2f}×", target, met)


def ms(seconds: float) -> str:
    return f"{seconds * 1000:,.{1 if seconds < 0.1 else 0}f} ms"


def timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


@contextmanager
def fresh_site() -> Iterator[Site]:
    os.environ["GATEWAY_PASSWORD"] = PASSWORD
    with MailBench() as bench, tempfile.TemporaryDirectory() as folder, Site(bench, Path(folder) / "site") as site:
        if not bench.is_dovecot:
            raise SystemExit("This needs Dovecot. Install dovecot-imapd.")
        site.configure(max_requests_per_hour=1_000_000)
        yield site


@contextmanager
def traffic(site: Site, dice: random.Random) -> Iterator[dict[str, list[str]]]:
    """Propose and answer until the block ends. Yields each run's replies."""
    site.script(f"sleep 0.05; {RECORD_EFFECT}; sleep 0.05")
    site.scope("mail", approvers=[GABRIEL], executor="send_email")
    replies: dict[str, list[str]] = {}
    stop = threading.Event()

    def flow() -> None:
        while not stop.wait(dice.uniform(0, 0.3)):
            number = len(replies)
            mail = {"decision_scope": "mail", "payload": {"to": [SOFI], "subject": "Hi", "text": f"Mail {number}."}}
            run = site.propose(**(mail if dice.random() < 0.3 else {"payload": {"n": number}}))
            replies[run] = dice.choice(SCRIPTS)
            for text in replies[run]:
                site.reply(run, text)

    thread = threading.Thread(target=flow)
    thread.start()
    try:
        yield replies
    finally:
        assert thread.is_alive(), "the traffic stopped by itself"
        stop.set()
        thread.join()


def serve(site: Site) -> subprocess.Popen[str]:
    return site.spawn("serve", stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def resident_mb(process: subprocess.Popen[str]) -> float:
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(process.pid)])) / 1024
