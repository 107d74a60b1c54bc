"""`notify_command`: each request, approval, ending and outage, as JSON on a program's standard input."""

import logging
from collections.abc import Set
from contextlib import AbstractContextManager, nullcontext

from gateway.channels.programs import run_program
from gateway.core import jsontext
from gateway.core.agenda import Due
from gateway.core.errors import GatewayError
from gateway.core.events import NoticeSent
from gateway.core.jsontext import Json
from gateway.core.masking import masked
from gateway.core.notice_kinds import kind_of
from gateway.core.result import status
from gateway.core.run import Notice, Run
from gateway.core.settings import Settings
from gateway.core.text import one_line
from gateway.executors.process import NotStarted
from gateway.flow.ports import Channel, Outlet
from gateway.store.folder import RunFolder

log = logging.getLogger(__name__)

_TIMEOUT = 30


class NotifyCommand(Channel, Outlet):
    name = "notify_command"

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def carries(self, run: Run, due: Due) -> bool:
        return kind_of(due.kind).event is not None

    def outlet(self) -> AbstractContextManager[Outlet]:
        return nullcontext(self)

    def deliver(self, folder: RunFolder, run: Run, notice: Notice, waiting: Set[str]) -> NoticeSent:
        _run(self._settings, {"event": kind_of(notice.kind).event, **status(run)})
        return NoticeSent(key=notice.key, via=self.name)

    def announce(self, news: Json) -> None:
        try:
            _run(self._settings, news)
        except GatewayError as error:
            log.warning("%s", error)


def _run(settings: Settings, event: Json) -> None:
    assert settings.notify_command
    program, news = settings.notify_command[0], jsontext.dump(masked(event)) + b"\n"
    try:
        exit = run_program(settings, settings.notify_command, news, _TIMEOUT)
    except NotStarted as error:
        raise GatewayError(f"notify_command {program} did not start: {error}.") from None
    if exit.code:
        how = f"took over {_TIMEOUT} s" if exit.timed_out else f"exited with {exit.code}"
        raise GatewayError(f"notify_command {how}. {one_line(exit.stderr, 200)}".strip())
