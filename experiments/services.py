"""Services that are at work the moment they start, so that a kill seldom finds one that is still importing.

Each is a real `gateway serve` in a process of its own, forked from one that has done the importing and nothing else.
"""

import multiprocessing
import os
import pkgutil
import signal
import sys
from contextlib import suppress
from pathlib import Path

import gateway.cli

LOG = "services.log"
_PARTS = ("assistant", "channels", "executors", "mail")
_LIBRARIES = ("apscheduler.schedulers.background", "apscheduler.triggers.interval", "dns.resolver", "httpcore", "httpx")

_forks = multiprocessing.get_context("forkserver")


def _modules(part: str) -> list[str]:
    return [found.name for found in pkgutil.walk_packages([f"{gateway.__path__[0]}/{part}"], f"gateway.{part}.")]


_ours = [name for part in _PARTS for name in _modules(part)]
_forks.set_forkserver_preload(["experiments.traffic", "gateway.cli.serve", *_ours, *_LIBRARIES])


class Service:
    def __init__(self, folder: Path) -> None:
        self._folder, self._process = folder, _forks.Process(target=_serve, args=(folder,), daemon=True)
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


def _serve(folder: Path) -> None:
    os.chdir(folder)
    os.dup2(os.open(LOG, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), sys.stderr.fileno())
    sys.argv = ["gateway", "serve"]
    gateway.cli.main()
