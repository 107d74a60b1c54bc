"""Services that are at work the moment they start, so that a kill seldom finds one that is still importing.

Each is a real `gateway serve` in a process of its own, forked from one that has done the importing and nothing else.
"""

import multiprocessing
import os
import pkgutil
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import tomli_w

import gateway.cli
from tests.bench.bench import reserve_ports
from tests.site import Site

LOG = "services.log"
_PARTS = ("assistant", "channels", "executors", "mail")
_LIBRARIES = (
    "apscheduler.schedulers.background",
    "apscheduler.triggers.interval",
    "dns.resolver",
    "httpcore",
    "httpx",
    "uvicorn.lifespan.on",
    "uvicorn.loops.auto",
    "uvicorn.protocols.http.auto",
    "uvicorn.protocols.websockets.auto",
    "anyio._backends._asyncio",
)

_forks = multiprocessing.get_context("forkserver")


def _modules(part: str) -> list[str]:
    return [found.name for found in pkgutil.walk_packages([f"{gateway.__path__[0]}/{part}"], f"gateway.{part}.")]


_ours = [name for part in _PARTS for name in _modules(part)]
_forks.set_forkserver_preload(["experiments.audit", "gateway.cli.serve", "gateway.doors.smtp", *_ours, *_LIBRARIES])


class Ports(NamedTuple):
    """Those of one service, and of each that takes its place."""

    smtp: int
    bridge: int


@contextmanager
def two_sets_of_ports() -> Iterator[list[Ports]]:
    with ExitStack() as stack:
        yield [Ports(*reserve_ports(2, stack)) for _ in range(2)]


class Service:
    """Two services cannot share a port, so each has a config file of its own that differs in nothing else."""

    def __init__(self, site: Site, ports: Ports) -> None:
        own = {name: site.config[name] | {"listen": port} for name, port in ports._asdict().items()}
        (config := site.folder / f"gateway-{ports.smtp}.toml").write_text(tomli_w.dumps(site.config | own))
        self._folder, self._process = site.folder, _forks.Process(target=_serve, args=(config,), daemon=True)
        self._process.start()

    def kill(self) -> set[str]:
        """`kill -9`. Returns the paths on which it held a lock at that moment, which only Linux tells."""
        pid = self._process.pid
        assert pid and self._process.is_alive(), "a service died by itself"
        os.kill(pid, signal.SIGSTOP)
        held = set()
        for info in Path(f"/proc/{pid}/fdinfo").glob("*"):
            with suppress(OSError):
                if "\nlock:" in info.read_text():
                    held.add(str(Path(f"/proc/{pid}/fd/{info.name}").readlink()))
        self._process.kill()
        self._process.join()
        self._process.close()
        with (self._folder / LOG).open("a") as log:
            print(f"-- {pid} was killed, holding {sorted(held)}", file=log)
        return held

    def stop(self) -> None:
        self._process.terminate()
        self._process.join()


def _serve(config: Path) -> None:
    os.chdir(config.parent)
    os.dup2(os.open(LOG, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), sys.stderr.fileno())
    sys.argv = ["gateway", "serve", "--config", config.name]
    gateway.cli.main()
