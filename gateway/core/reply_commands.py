"""What an approver can ask of the gateway itself, so that no run ends where only a terminal would help.

A wish is a reply that says one known thing and nothing else, with all the proof that a yes needs. It is noted in the
log, and `flow/reply_commands.py` carries it out once. None starts anything: at most, it leads to a new request.
"""

import re
import unicodedata
from collections.abc import Sequence

from gateway.core import states
from gateway.core.events import Judged, NotGranted, Succeeded, Wished
from gateway.core.plan import SENDMAIL
from gateway.core.record import ALREADY_RAN
from gateway.core.run import Run
from gateway.core.states import State
from gateway.core.verdict import Command

REVISING = frozenset({Command.DUPLICATE, Command.EDIT, Command.NOW})  # These end an open run.
SETTLING = frozenset({Command.DONE, Command.FAILED})


def fits(run: Run, wish: Command) -> bool:
    """Whether the wish means anything for the run as it stands."""
    if wish not in REVISING:
        return run.ending is not None and (wish is Command.RENEW or wish in SETTLING)
    action = run.terms.policy.action
    if wish is Command.NOW:
        return not action.is_callers and run.state in states.UNCLAIMED
    # A caller does what it proposed, and might take the approval of other words for that of its own.
    is_fixed = action.is_callers or (action.is_mail and run.terms.executor == SENDMAIL)  # Or it leaves byte for byte.
    can = action.is_mail and not run.terms.allow_duplicate if wish is Command.DUPLICATE else not is_fixed
    return can and run.state in states.UNCLAIMED


def offered(run: Run) -> tuple[Command, ...]:
    """The reply commands to offer for an ended run: done or failed if it is unknown, else perhaps renew."""
    if run.state is State.UNKNOWN:
        return Command.DONE, Command.FAILED
    is_unwanted = run.state is State.CANCELLED and run.ending is not None and run.ending.by != "gateway"
    has_run = "delivered" in run.last or run.other_started or (run.ending and run.ending.reason == ALREADY_RAN)
    is_spent = run.successor or has_run or is_unwanted
    return (Command.RENEW,) if run.state in states.FELL_THROUGH and not is_spent else ()


def waiting(run: Run) -> Wished | None:
    """The run's oldest wish that was neither granted nor refused."""
    return next((one for one in run.of_type(Wished) if not (is_granted(run, one) or refusal(run, one.file))), None)


def is_granted(run: Run, wished: Wished) -> bool:
    """Whether what the wish asks for has since come about. No separate mark is kept, so a kill cannot lose one."""
    if wished.wish in SETTLING:
        return run.state == wished.wish and run.ending is not None and run.ending.seq > wished.seq
    return (succeeded := run.latest(Succeeded)) is not None and succeeded.seq > wished.seq


def refusal(run: Run, file: str) -> NotGranted | None:
    return next((event for event in run.of_type(NotGranted) if event.file == file), None)


def made_by(run: Run, reply: Judged) -> Wished | None:
    return next((event for event in run.of_type(Wished) if event.file == reply.file), None)


def edited(texts: Sequence[str], old: str, new: str) -> list[str]:
    """Replace whole words where they stand just once in all the texts. Raises ValueError otherwise.

    Case is ignored, since a phone capitalises what is typed first. "1,500" and "ana@example.com" are one word each.
    """
    spelt = "|".join(r"\s+".join(map(re.escape, unicodedata.normalize(form, old).split())) for form in ("NFC", "NFD"))
    pattern = re.compile(rf"(?<!\w)(?<!\w[.,:@/'’-])(?:{spelt})(?![\w\u0300-\u036f]|[.,:@/'’-]\w)", re.IGNORECASE)
    if (count := sum(len(pattern.findall(text)) for text in texts)) != 1:
        raise ValueError(f'"{old}" appears {count} times in the text, and must appear just once.')

    def as_found(found: re.Match[str]) -> str:
        return new[0].upper() + new[1:] if found[0][0].isupper() and old[0].islower() else new

    return [pattern.sub(as_found, text) for text in texts]
