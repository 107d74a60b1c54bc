"""What an approver should know about other runs before answering a request."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from gateway.core import schedule
from gateway.core.asks import asker_of
from gateway.core.audience import may_carry_over, may_quote
from gateway.core.errors import Damaged, NotFound
from gateway.core.events import Event, Held, Judged
from gateway.core.jsontext import sha256
from gateway.core.outgoing import Outgoing
from gateway.core.plan import Terms
from gateway.core.run import MAIL, Run
from gateway.core.states import UNCLAIMED, State
from gateway.letters.lookalikes import MOST_SHOWN, Lookalike, already_served, lookalikes
from gateway.replies.asking import files_in
from gateway.store.folder import RunFolder
from gateway.store.index.runs_table import Mark
from gateway.store.runs import Store

Doubts = list[tuple[str, str]]  # Who objected, and their words if those may be shown.

_MOST_DOUBTS = 50


@dataclass(frozen=True)
class Twin:
    """Another run with the same payload."""

    state: State
    at: datetime  # When it started, or else when it was proposed.
    quotable: Terms | None  # None unless all who are asked about this run were asked about that one.


@dataclass
class Background:
    """Other runs that bear on this one."""

    parent: tuple[RunFolder, Run] | None = None  # The run that this one revises or renews.
    earlier: dict[str, str] = field(default_factory=dict)  # What that run's request showed of the things that it bound.
    is_parent_private: bool = False  # It is of another scope, and these readers were not asked about it.
    twins: list[Twin] = field(default_factory=list)  # The same payload: one that ran, one that is open.
    lookalikes: list[Lookalike] = field(default_factory=list)  # For a mail, in place of twins.
    blocked: list[str] = field(default_factory=list)  # Its recipients whom the duplicate lock would skip.
    doubts: Doubts = field(default_factory=list)  # Those that stand in its line.
    last_entry: Event | None = None  # For a receipt: the record's head, which the approver's mailbox then witnesses.

    @property
    def quoted(self) -> list[str]:
        """The other runs of which a request may show some text."""
        terms = [
            *(twin.quotable for twin in self.twins),
            *(one.quotable[0] for one in self.lookalikes[:MOST_SHOWN] if one.quotable),
        ]
        return sorted({one.run_id for one in (*terms, self.parent and self.parent[1].terms) if one})


def doubts_of(store: Store, run: Run) -> Doubts:
    """The run's doubts, each with its writer and words. The words of a loose message are never shown."""
    standing = run.doubts[-_MOST_DOUBTS:]
    versions = store.readable({doubt.about for doubt in standing if isinstance(doubt, Held) and doubt.about})
    versions = [version for version in versions if may_carry_over(run, version)]
    words = {version.message_of(reply): reply.words for version in (run, *versions) for reply in version.replies}
    return list(dict.fromkeys((doubt.person or "", words.get(run.message_of(doubt), "")) for doubt in standing))


def gather(store: Store, run: Run) -> Background:
    def read(run_id: str | None) -> Run | None:
        with suppress(Damaged, NotFound):
            return store.folder(run_id).read() if run_id else None
        return None

    known = Background((store.folder(parent.id), parent) if (parent := read(run.terms.parent)) else None)
    known.doubts = doubts_of(store, run)
    known.is_parent_private = bool(parent and not may_carry_over(run, parent))
    with suppress(Damaged):
        known.earlier = store.folder(parent.id).plan(parent).shown if parent else {}
    if run.terms.policy.action.is_mail:
        with suppress(Damaged, NotFound):  # Writing the request finds damage too. One on trial has no folder yet.
            mail = Outgoing.model_validate(store.folder(run.id).plan(run).prepared)
            window = timedelta(seconds=run.terms.policy.duplicate_window or 0)
            window -= schedule.time_to_go(run.terms.not_before, datetime.now(UTC))  # As the lock will stand then.
            known.lookalikes = lookalikes(store, run, mail, window)
            known.blocked = [] if run.terms.allow_duplicate else list(already_served(store, mail, window))
    else:
        for among in ((State.DONE, State.UNKNOWN, State.RUNNING), UNCLAIMED):
            for twin in store.readable(store.marked(Mark.EFFECT, run.frozen.effect_sha256, run.id, among)):
                at = twin.last["claimed"].at if "claimed" in twin.last else twin.terms.created_at
                known.twins.append(Twin(twin.state, at, twin.terms if may_quote(run, twin) else None))
    return known


def files_with_changes(folder: RunFolder, run: Run) -> dict[str, bytes]:
    """The files that came with the mail which asked for changes to the run, or had the assistant replace it."""
    if run.ending and run.state is State.CHANGES_REQUESTED:
        return files_with(folder, run, run.stances.get(run.ending.by or ""))
    last = run.stances.get(asker_of(run) or "")
    return files_with(folder, run, last) if run.successor and last and last.loose else {}


def files_with(folder: RunFolder, run: Run, reply: Judged | None) -> dict[str, bytes]:
    """The files that came with a reply by mail, apart from the run's own."""
    attached = files_in(folder.content(reply.file) or b"") if reply and reply.channel == MAIL else {}
    own = {file.sha256 for file in run.terms.files}
    return {name: content for name, content in attached.items() if sha256(content) not in own}
