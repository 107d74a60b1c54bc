"""From a reply to a started action: one at a time, and a thousand at once."""

import os
import subprocess
import threading
import time
from collections.abc import Iterator
from email import message_from_bytes, policy
from statistics import median

from imapclient import IMAPClient

from experiments.rig import Row, fresh_site, ratio, timed
from gateway.flow.inbox import open_inbox
from gateway.service.advance import advance
from gateway.service.workers import Workers
from tests.bench import GATEWAY
from tests.site import CARLA, GABRIEL, Site, eventually

ROUNDS = 21
WAITING = 1000
DRAINS = 3


def latency() -> Iterator[Row]:
    """A real `serve` and a bare client take turns. Both clocks start when the SMTP server accepts the reply."""
    with fresh_site() as site:
        site.configure(mailbox={"poll_every": "1h"})
        os.mkfifo(site.folder / "started")
        site.script("echo > started")
        site.spawn("serve")
        ours, bare = [], []
        for number in range(ROUNDS):
            run = site.propose(payload={"n": number})
            ours.append(until_started(site, run))
            with site.bench.imap(CARLA, tls=True) as client:
                bare.append(until_fetched(site, run, client))
    yield ratio("Reply accepted → action starts", median(ours), median(bare), 1.1)


def until_started(site: Site, run: str) -> float:
    time.sleep(1)
    site.reply(run)
    accepted = site.bench.accepted[-1].accepted_at
    with (site.folder / "started").open() as started:  # Blocks until the script's first line opens it too.
        elapsed = time.time() - accepted
        started.read()
    eventually(lambda: len(site.mails(run)) == 2)
    return elapsed


def until_fetched(site: Site, run: str, client: IMAPClient) -> float:
    uid = client.select_folder("INBOX", readonly=True)[b"UIDNEXT"]
    client.idle()
    sender = threading.Timer(1, site.reply, [run], {"To": CARLA})
    sender.start()
    while not any(b"EXISTS" in response for response in client.idle_check(timeout=5)):
        pass  # Dovecot also says "Still here".
    client.idle_done()
    assert client.fetch([uid], ["BODY.PEEK[]"])
    fetched = time.time()
    sender.join()
    return fetched - site.bench.accepted[-1].accepted_at


def drain() -> Iterator[Row]:
    """Ours ends when every script has run and every result is stored. The middle ratio of three is reported."""
    pairs = sorted((_drain_once() for _ in range(DRAINS)), key=lambda pair: pair[0] / pair[1])
    yield ratio(f"{WAITING:,} waiting approvals drained, receipts aside", *pairs[DRAINS // 2], 3.5)


def _drain_once() -> tuple[float, float]:
    with fresh_site() as site:
        fill(site, WAITING)
        before = timed(lambda: bare_loop(site))
        ours = timed(lambda: drain_all(site))
        assert len(site.indexed("state = 'done'")) == WAITING
        return ours, (before + timed(lambda: bare_loop(site))) / 2


def fill(site: Site, count: int) -> None:
    runs = [site.propose(payload={"n": number}) for number in range(count)]
    site.poll()
    for run in runs:
        site.reply(run, "Approved, thanks", GABRIEL)
    with site.bench.imap(GATEWAY) as client:  # Dovecot indexes the mail now, at neither side's expense.
        client.select_folder("INBOX", readonly=True)
        client.fetch(client.search(), ["RFC822.SIZE"])


def drain_all(site: Site) -> None:
    workers = Workers(site.app)
    while not one_pass(site, workers):
        workers.wait()
    workers.wait()


def bare_loop(site: Site) -> None:
    """Fetch, parse with `policy.default`, one durable write, spawn."""
    folder = site.folder / f"bare-{time.monotonic_ns()}"
    folder.mkdir()
    directory = os.open(folder, os.O_RDONLY)
    with site.bench.imap(GATEWAY, tls=True) as client:
        client.select_folder("INBOX", readonly=True)
        for uid in client.search():
            raw = client.fetch([uid], ["BODY.PEEK[]"])[uid][b"BODY[]"]
            mail = message_from_bytes(raw, policy=policy.default)
            text = mail.get_body(("plain",))
            assert mail["From"] and mail["Subject"] and text and text.get_content()
            with (folder / "new").open("wb") as file:
                file.write(raw)
                file.flush()
                os.fsync(file.fileno())
            (folder / "new").rename(folder / str(uid))
            os.fsync(directory)
            subprocess.run([site.folder / "deploy.sh"], cwd=site.folder, check=True)
    os.close(directory)


def one_pass(site: Site, workers: Workers) -> bool:
    with open_inbox(site.app) as inbox:
        return advance(inbox, workers)
