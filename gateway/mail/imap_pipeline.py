"""Many IMAP commands in one round trip (RFC 3501 section 5.5), taken up where they were if the connection is cut."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from imapclient import IMAPClient
from imapclient.exceptions import IMAPClientError

from gateway.core.errors import Unavailable
from gateway.mail.imap_connection import Connection, cause_of, may_pass

Step = Sequence[bytes]  # Commands that only read, and rely on no earlier step. So any step can be sent again.

_AT_ONCE = 400  # Steps. They fit the socket's buffer, so we never wait to write while the server waits to.
_SLOW_DOWN = 20
_MOST_HANG_UPS = 3  # In a row, each over a single step.


@dataclass(frozen=True)
class StepResult:
    data: dict[str, list[Any]] = field(default_factory=dict)  # The untagged responses by name, as imaplib keeps them.
    errors: Sequence[str] = ()  # For each command: why it failed, or "".

    @property
    def error(self) -> str:
        return next(filter(None, self.errors), "")

    def number(self, name: str) -> int | None:
        with suppress(KeyError, TypeError, ValueError):
            return int(self.data[name][-1])
        return None


def pipeline(connection: Connection, steps: Sequence[Step], at_once: int = _AT_ONCE) -> Iterator[StepResult]:
    """An answer to each step, in order. Raises Unavailable if the server cannot be reached, hangs, or names a wait.

    Servers drop old connections, and some cut one off after so many commands. That is no outage: a new one goes on.
    """
    done, window, hang_ups = 0, at_once, 0
    while done < len(steps):
        has_served, batch = connection.is_open, steps[done : done + window]
        answers, cut = _exchange(connection, batch)
        for place, answer in enumerate(answers):
            if answer.error and (resting := connection.heed(answer.error)):
                raise resting
            if has_served and may_pass(answer.error):  # Exchange tires of a connection after some 30 folders.
                connection.close()
                answers, cut = answers[:place], None
                break
            has_served |= not answer.error
            yield answer
        done += len(answers)
        if answers:
            hang_ups = 0
        if not cut or answers or has_served:
            continue
        if isinstance(cut.__context__, TimeoutError) or (hang_ups := hang_ups + (len(batch) == 1)) == _MOST_HANG_UPS:
            raise cut
        if len(batch) > 1:  # Answers that were on their way may have been lost with the connection.
            window = max(1, len(batch) // _SLOW_DOWN)
        else:  # Dovecot hangs up over a mail that it cannot read.
            done, window = done + 1, at_once
            yield StepResult(errors=[""] * (len(batch[0]) - 1) + [cause_of(cut.__context__ or cut)])


def _exchange(connection: Connection, steps: Sequence[Step]) -> tuple[list[StepResult], Unavailable | None]:
    """The answers that came, and what cut off the rest. A failure to connect is raised."""
    answers: list[StepResult] = []
    is_connected = False
    try:
        with connection.use() as client:
            is_connected = True
            for answer in _answers(client, steps):
                answers.append(answer)
    except Unavailable as cut:
        if not is_connected:
            raise
        return answers, cut
    return answers, None


def _answers(client: IMAPClient, steps: Sequence[Step]) -> Iterator[StepResult]:
    """IMAPClient waits for each answer before it sends the next command, so this goes through its imaplib."""
    imap = client._imap
    tagged = [{imap._new_tag(): command for command in step} for step in steps]
    imap.send(b"".join(b"%b %b\r\n" % line for step in tagged for line in step.items()))
    for step in tagged:
        imap.untagged_responses = {}
        results = [imap._get_tagged_response(tag) for tag in step]
        data, imap.untagged_responses = imap.untagged_responses, {}
        errors = ["" if kind == "OK" else cause_of(text[0].decode(errors="replace") or kind) for kind, text in results]
        if "authenticated but not connected" in (answer := StepResult(data, errors)).error:
            raise IMAPClientError(answer.error)
        yield answer
