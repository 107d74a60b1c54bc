"""Runs one gateway operation per line of input, in a fork, and breaks it at its nth step.

A step is any call that changes the disk or the world. Only the standard library is wrapped.
"""

import errno
import itertools
import json
import math
import os
import signal
import smtplib
import subprocess
import sys
from contextlib import suppress

import gateway.channels.mail.channel  # noqa: F401 (loaded once here, rather than in every fork)
from gateway.app import App
from gateway.core.errors import GatewayError
from gateway.core.proposal import make_proposal
from gateway.flow.propose import propose

UNBROKEN, BROKEN = 0, 9


def kill_at(step):
    count = itertools.count()

    def wrap(owner, name):
        real = getattr(owner, name)

        def wrapper(*arguments, **options):
            if next(count) == step:
                os.kill(os.getpid(), signal.SIGKILL)
            return real(*arguments, **options)

        setattr(owner, name, wrapper)

    for name in ("write", "replace", "rename"):
        wrap(os, name)
    wrap(subprocess, "Popen")
    wrap(smtplib.SMTP, "mail")
    return lambda: False


def fill_disk_at(step):
    count, real = itertools.count(), os.write

    def write(descriptor, data):
        if next(count) != step:
            return real(descriptor, data)
        if os.fstat(descriptor).st_size != len(data):  # Overwriting a few bytes in place is all or nothing.
            real(descriptor, data[: len(data) // 2])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    os.write = write
    return lambda: next(count) > step


def refuse_writes(of, times):
    """The first `times` writes that contain `of` fail."""
    count, real = itertools.count(), os.write

    def write(descriptor, data):
        if of.encode() in bytes(data) and next(count) < times:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return real(descriptor, data)

    os.write = write
    return lambda: next(count) > 0


FAULTS = {
    "kill": kill_at,
    "full": fill_disk_at,
    "full at": lambda text: refuse_writes(text, 1),
    "stays full": lambda _: refuse_writes("", math.inf),
}


def attempt(order):
    was_broken = FAULTS[order["fault"]](order["step"])
    with suppress(OSError, GatewayError), App(order["config"]) as app:
        if order["proposal"]:
            propose(app, make_proposal(order["proposal"]), {"post.md": b"Hello"}, "agent")
        else:
            app.service().poll()
    return BROKEN if was_broken() else UNBROKEN


def warm_up(config):
    with App(config) as app:
        app.service().poll()


if __name__ == "__main__":
    warm_up(sys.argv[1])
    print("ready", flush=True)
    for line in sys.stdin:
        if (child := os.fork()) == 0:
            code = 1
            try:
                code = attempt(json.loads(line))
            finally:
                os._exit(code)
        print(abs(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])), flush=True)
