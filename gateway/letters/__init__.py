"""The mails that the gateway writes. Their wording and layout are in `templates/`; nothing here sends."""

from gateway.core.agenda import Due
from gateway.core.run import Run
from gateway.core.settings import Settings
from gateway.letters.background import Background
from gateway.letters.envelope import Letter
from gateway.letters.notice import write_notice
from gateway.letters.request import write_request
from gateway.store.folder import RunFolder

__all__ = ["Background", "Letter", "write"]


def write(
    settings: Settings, folder: RunFolder, run: Run, due: Due, to: list[str], background: Background, bcc: list[str]
) -> Letter:
    if due.kind not in ("request", "escalation"):
        return write_notice(settings, folder, run, due, to, background, bcc)
    return write_request(settings, folder, run, to, background)
