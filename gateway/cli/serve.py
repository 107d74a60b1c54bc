"""`serve` and `poll`."""

import ctypes
import logging
import resource
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from typing import Annotated

import typer

from gateway.app import App
from gateway.cli.common import ConfigOption, JsonOption, LogFormat, say_json, start_logging
from gateway.core.errors import GatewayError
from gateway.service.logbook import keeping_logbook
from gateway.service.loop import Service

log = logging.getLogger(__name__)

_DESCRIPTORS = 1024
_M_ARENA_MAX = -8  # From glibc's malloc.h.

LogOption = Annotated[LogFormat, typer.Option(help="With json, the log has one object a line.")]


def serve(log_format: LogOption = LogFormat.TEXT, config: ConfigOption = None) -> None:
    """Read replies and run what is approved, until stopped. Running actions are let finish."""
    _share_one_heap()
    with _logging(log_format, timed=True), App(config) as app:
        service = app.service()
        _stop_on_signals(service)
        _make_room_for_actions()
        with keeping_logbook(app), listening(app, service):
            log.info("Starting, with the mailbox %s and the runs in %s", app.settings.mailbox.address, app.store.root)
            service.serve()
    log.info("Stopped")


def poll(log_format: LogOption = LogFormat.TEXT, config: ConfigOption = None, as_json: JsonOption = False) -> None:
    """One pass of the service, to the end of the actions and mails that it starts."""
    began = datetime.now(UTC)
    with _logging(log_format), App(config) as app:
        service = app.service()
        _stop_on_signals(service)
        _make_room_for_actions()
        service.poll()
        if as_json:
            changed = app.store.changed_since(began)
            say_json({"changed": [{"run_id": row.run_id, "state": row.state} for row in changed]})


@contextmanager
def listening(app: App, service: Service) -> Iterator[None]:
    """The ports that the config asks for, and each channel's way of hearing a reply at once."""
    with ExitStack() as ports:
        if app.settings.http:
            from gateway.doors.http.server import serve_api  # noqa: PLC0415 (fastapi)

            ports.enter_context(serve_api(app, service.wake))
        if app.settings.smtp:
            from gateway.doors.smtp import serve_smtp  # noqa: PLC0415 (aiosmtpd)

            ports.enter_context(serve_smtp(app))
        ports.enter_context(service.listening())
        yield


@contextmanager
def _logging(form: LogFormat, *, timed: bool = False) -> Iterator[None]:
    """Start the log. As JSON it also takes what would be printed beside it: warnings, crashes and the last error."""
    start_logging(logging.INFO, timed=timed, form=form)
    if form is LogFormat.TEXT:
        yield
        return
    logging.captureWarnings(capture=True)
    threading.excepthook = lambda crash: log.error("A thread crashed", exc_info=crash.exc_value)
    try:
        yield
    except Exception as error:
        log.critical("%s", error, exc_info=not isinstance(error, GatewayError | OSError))
        raise typer.Exit(1) from None


def _stop_on_signals(service: Service) -> None:
    def stop(number: int, frame: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # A second Ctrl-C ends it at once.
        service.stop()

    signal.signal(signal.SIGTERM, stop)
    signal.signal(signal.SIGINT, stop)
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # As it is under nohup.
        signal.signal(signal.SIGHUP, stop)


def _share_one_heap() -> None:
    """Have glibc use one heap. Threads' own heaps each keep the most that they ever held, so memory would creep up."""
    with suppress(AttributeError):  # Other C libraries lack the call.
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def _make_room_for_actions() -> None:
    """Raise the limit on open files: each running script takes five, and macOS starts a process with 256."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _DESCRIPTORS:
        resource.setrlimit(resource.RLIMIT_NOFILE, (_DESCRIPTORS if hard < 0 else min(_DESCRIPTORS, hard), hard))
