"""What belongs to a line of runs, so that a new id wipes nothing: its objections, its authors, and who was asked.

Runs are of one line if a revision, a renewal, a key, or the same scope, payload and files join them.
"""

from collections.abc import Iterator, Sequence

from gateway.core import events, states
from gateway.core.events import Doubt, Held
from gateway.core.plan import Approver
from gateway.core.run import Run
from gateway.core.verdict import Command


def objections(run: Run) -> list[Doubt]:
    """The objections that a run passes on to its line. A start overrules earlier ones; a granted edit is none."""
    has_started = run.state in states.CLAIMED
    closed = run.last.get("claimed") if has_started else run.ending
    late = [reply for reply in run.replies if closed and reply.seq > closed.seq and reply.is_objection]
    granted = {wished.file for wished in run.of_type(events.Wished)} if run.successor else set()
    standing = (doubt for doubt in run.doubts if isinstance(doubt, Held) or doubt.file not in granted)
    return [*(() if has_started else standing), *late]


def inherited(run: Run, line: Sequence[Run]) -> Iterator[Held]:
    """An event for each objection that stands elsewhere in the line, and that the run's log does not have yet."""
    known = run.heard | {message for version in line for message in version.settled}
    for version in line:
        for doubt in objections(version):
            if (message := version.message_of(doubt)) not in known and doubt.person and not _has_relented(doubt, line):
                known.add(message)
                asked = next((one for one in version.terms.policy.everyone if one.id == doubt.person), None)
                yield Held(
                    person=(run.person(asked) or asked).id if asked else doubt.person,
                    message=message,
                    channel=doubt.channel,
                    arrived_at=doubt.arrived_at,
                    written_at=doubt.written_at,
                    about=doubt.about if isinstance(doubt, Held) else version.id,
                )


def _has_relented(doubt: Doubt, line: Sequence[Run]) -> bool:
    yeses = filter(None, (version.last_yes(doubt.person or "") for version in line))
    return any(yes.when.follows(doubt.when, read_after=yes.at > doubt.at) for yes in yeses)


def authors(line: Sequence[Run]) -> list[str]:
    """Each proposer, each `requested_by`, and whoever edited a version by reply."""
    found: list[str | None] = []
    for run in line:
        found += [run.terms.proposer, run.terms.requested_by, *run.terms.authors]
        found += [wished.person for wished in run.of_type(events.Wished) if wished.wish == Command.EDIT]
    return sorted(set(filter(None, found)))


def asked(line: Sequence[Run]) -> list[Approver]:
    """Everyone who was asked about any version."""
    return list(dict.fromkeys(person for run in line for person in (*run.asked, *run.terms.asked_before)))
