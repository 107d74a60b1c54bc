"""The one rule for stops: what a message holds, by where it was written and how strongly it objects.

A genuine message holds unless it is shown to be harmless. A run that is held does not start until the writer says yes
or lets it go on, or until enough colleagues approve a mail or card that showed the doubt. `make docs` prints `TABLE`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum, auto

from gateway.core import states
from gateway.core.asks import asker_of
from gateway.core.events import ReplyAccepted
from gateway.core.plan import Approver
from gateway.core.reply import Place, Reply, Said
from gateway.core.run import Run
from gateway.core.verdict import Command, Objection, Reading, Stop, Verdict


class Reach(StrEnum):
    NOTHING = auto()  # Nothing.
    LINE = auto()  # Holds its line.
    THEIR_YES = auto()  # Holds what could start on the writer's yes.
    WITHOUT_THEM = auto()  # Holds what could start with no further word from that person.
    ALL_ASKED = auto()  # Holds every unstarted run that the writer was asked about.


@dataclass(frozen=True)
class Reaches:
    possible: Reach
    plain: Reach
    plain_needs: Stop = Stop.ABSENT  # A stop that is not said in this way counts as a possible objection.


TABLE = {
    Place.RUN: Reaches(Reach.LINE, Reach.LINE),
    Place.LOOSE: Reaches(Reach.THEIR_YES, Reach.ALL_ASKED),
    Place.ASSISTANT: Reaches(Reach.THEIR_YES, Reach.ALL_ASKED, plain_needs=Stop.OPENS),
    Place.OWN_MAILBOX: Reaches(Reach.NOTHING, Reach.ALL_ASKED, plain_needs=Stop.ALONE),
    Place.UNHEARD: Reaches(Reach.WITHOUT_THEM, Reach.WITHOUT_THEM),
}


def reach(place: Place, objection: Objection) -> Reach:
    row = TABLE[place]
    return {Objection.NONE: Reach.NOTHING, Objection.POSSIBLE: row.possible, Objection.PLAIN: row.plain}[objection]


def objection_at(place: Place, reading: Reading, *, names_a_run: bool = False) -> Objection:
    """How a reading counts where it was written. Among a person's own mail, naming a run makes a stop plain too."""
    needs = TABLE[place].plain_needs
    stops_all = Stop.EVERYTHING in reading.stop and Stop.RELAYED not in reading.stop
    is_met = needs in reading.stop or (names_a_run if needs is Stop.ALONE else stops_all)
    return Objection.POSSIBLE if reading.objection is Objection.PLAIN and not is_met else reading.objection


def objection_to(run: Run, reading: Reading) -> Objection:
    """How strongly a reply objects to a run. Once the run has ended, its buttons' words are only commands."""
    commands = (Command.RENEW, Command.DONE, Command.FAILED, Command.DUPLICATE)
    return Objection.NONE if run.ending and reading.command in commands else reading.objection


def holds_its_line(run: Run, reading: Reading) -> bool:
    return reach(Place.RUN, objection_to(run, reading)) is Reach.LINE


def is_loose_too(run: Run, reading: Reading, line: Sequence[Run]) -> bool:
    """Whether a message in a run's thread may be about others: it says "stop everything", or its line is over."""
    is_over = not any(version.state in states.UNCLAIMED for version in line)
    return objection_to(run, reading) is not Objection.NONE and (is_over or Stop.EVERYTHING in reading.stop)


def runs_to_hold(said: Said, open_runs: Sequence[Run], read_at: datetime) -> list[Run]:
    """The unstarted runs that a message holds. `read_at` is when the gateway first read the message."""
    return [run for run in open_runs if run.state in states.UNCLAIMED and _is_held(said, run, read_at)]


def overtakes(said: Said, run: Run, yes: Reply, *, read_together: bool) -> bool:
    """Whether a yes that has only now arrived was written before this message, and so does not count."""
    if reach(said.place, said.objection) is Reach.NOTHING or (person := run.person(said.writer)) is None:
        return False
    is_theirs = person.answers_from(yes.sender)
    return is_theirs and not yes.when.follows(said.when, read_after=True, read_together=read_together)


def is_taken_back(said: Said, run: Run, read_at: datetime) -> bool:
    """Whether the run has accepted a yes that the message's writer gave afterwards."""
    theirs = (reply for reply in run.of_type(ReplyAccepted) if reply.person == writer_in(run, said.writer))
    yeses = (reply for reply in theirs if reply.verdict == Verdict.APPROVE)
    return any(yes.when.follows(said.when, read_after=yes.at >= read_at) for yes in yeses)


def writer_in(run: Run, writer: Approver) -> str:
    """The name under which a run's log knows someone."""
    return (run.person(writer) or writer).id


def _is_held(said: Said, run: Run, read_at: datetime) -> bool:
    person, wanted = run.person(said.writer), reach(said.place, said.objection)
    yes = run.last_yes(person.id) if person else None
    if wanted is Reach.NOTHING or (yes and yes.when.follows(said.when, read_after=yes.at >= read_at)):
        return False
    is_theirs = said.place is Place.ASSISTANT and asker_of(run) == said.writer.id
    others_decide = any(other != person for other in run.terms.policy.everyone)
    if yes or (run.id in said.about and person) or (is_theirs and others_decide):
        return True
    if wanted is Reach.WITHOUT_THEM:
        return others_decide or bool(run.unjudged)  # A reply that waits for DNS may be their yes.
    return wanted is Reach.ALL_ASKED and run.has_asked(said.writer)
