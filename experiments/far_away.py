"""An office mailbox, full of folders and 50 ms away; and a service for which many agents wait."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import median

from imapclient import IMAPClient

from experiments.rig import Row, fresh_site, ratio, serve
from experiments.throughput import until_fetched, until_started
from gateway import Gateway
from gateway.store.api_keys import Keys
from tests.bench import GATEWAY, HOST, PASSWORD
from tests.bench.front import Front
from tests.doors.support import free_port
from tests.site import CARLA, Site, eventually

FOLDERS = 300
DELAY = 0.05  # Seconds for a round trip.
ROUNDS = 7
AGENTS = 20


@contextmanager
def office(*without: str) -> Iterator[tuple[Site, Front]]:
    with fresh_site() as site, closing(Front(site.bench, delay=DELAY, without=without)) as front:
        with site.bench.imap(GATEWAY) as client:
            for number in range(FOLDERS):
                client.create_folder(name := f"Client {number}")
                client.append(name, b"Subject: Invoice\r\n\r\nAttached.\r\n")
        site.configure(mailbox={"imap": front.url, "poll_every": None})
        yield site, front


def latency() -> Iterator[Row]:
    work = f"Reply → start, {FOLDERS} folders {DELAY * 1000:.0f} ms away"
    yield ratio(work, *_race(), 1.75)
    yield ratio("The same without LIST-STATUS", *_race("LIST-STATUS"), 3)


def _race(*without: str) -> tuple[float, float]:
    """A real `serve` and a bare client take turns, through the same proxy. The first round learns the folders."""
    with office(*without) as (site, front):
        os.mkfifo(site.folder / "started")
        site.script("echo > started")
        serve(site)
        ours, bare = [], []
        for number in range(1 + ROUNDS):
            ours.append(until_started(site, run := site.propose(payload={"n": number})))
            with IMAPClient(HOST, front.port, ssl=False, timeout=30) as client:
                client.login(CARLA, PASSWORD)
                bare.append(until_fetched(site, run, client))
    return median(ours[1:]), median(bare[1:])


def idle() -> Iterator[Row]:
    """A minute's commands, times 60. The baseline asks about each folder once a minute."""
    with office() as (site, front):
        site.propose()
        serve(site)
        eventually(lambda: any(b" IDLE" in line for line in front.commands), 60)
        time.sleep(7)  # Midway between two polls, so that the minute has four.
        before = len(front.commands)
        time.sleep(60)
        hourly = 60 * (len(front.commands) - before)
    work = f"IMAP commands in an idle hour, {FOLDERS} folders and a request open"
    yield Row(work, f"{hourly:,}", f"{60 * FOLDERS:,}", f"{hourly / 60 / FOLDERS:.2f}×", "≤ 1,200", hourly <= 1200)


def waiting() -> Iterator[Row]:
    """The agents use the Python client, each for its own run. The baseline is the service before they come."""
    with fresh_site() as site:
        site.configure(http={"listen": (port := free_port())}, mailbox={"poll_every": None})
        key, secret = Keys(site.app.store).add("agents", ["deploy"])
        runs = [site.propose(proposer=key.proposer, payload={"n": number}) for number in range(AGENTS)]
        pid = serve(site).pid
        eventually(lambda: site.app.store.read_note("poll"))
        time.sleep(2)
        alone = _share_of_a_core(pid, 15)
        with Gateway(url=f"http://{HOST}:{port}", api_key=secret) as gateway:
            ended: list[object] = []
            agents = [threading.Thread(target=lambda run=run: ended.append(gateway.wait(run))) for run in runs]
            for agent in agents:
                agent.start()
            time.sleep(5)
            busy = _share_of_a_core(pid, 30)
            for run in runs:
                site.reply(run)
            for agent in agents:
                agent.join()
            assert len(ended) == AGENTS
    work = f"Processor time of `serve` while {AGENTS} agents wait over HTTP"
    yield Row(work, f"{busy:.1%} of a core", f"{alone:.1%}", f"{busy / alone:.2f}×", "≤ 3%", busy <= 0.03)


def _share_of_a_core(pid: int, seconds: float) -> float:
    """Only Linux tells it this finely."""

    def used() -> float:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    before = used()
    time.sleep(seconds)
    return (used() - before) / seconds
