"""Other mail that a mail may be repeating. A reworded twin passes the duplicate lock, so only a person can stop it."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from gateway.core import duplicates
from gateway.core.audience import may_quote
from gateway.core.errors import Damaged, NotFound
from gateway.core.outgoing import Outgoing
from gateway.core.plan import Terms
from gateway.core.run import Run
from gateway.core.states import UNCLAIMED
from gateway.store.index.runs_table import Mark
from gateway.store.runs import Store

MOST_SHOWN = 3
_MOST_COMPARED = 500  # For each recipient, the newest.
_ALIKE = 0.6
_CONTAINED = 0.9
_ENOUGH_WORDS = 5


@dataclass(frozen=True)
class Lookalike:
    quotable: tuple[Terms, Outgoing] | None  # None unless all who are asked about this mail were asked about that.
    is_same: bool  # The two have the same body.
    people: list[str]  # The recipients that the two share.
    sent_at: datetime | None  # None if it is waiting.
    likeness: float


def already_served(store: Store, mail: Outgoing, window: timedelta) -> dict[str, str]:
    """The recipients whom the duplicate lock would skip now, each with the run that reached them."""
    since = datetime.now(UTC) - window
    return {
        address: run_id
        for address in mail.recipients
        for run_id in store.find(Mark.SENT, duplicates.fingerprint(address, mail.body_sha256), since, limit=1)
    }


def lookalikes(store: Store, run: Run, mail: Outgoing, window: timedelta) -> list[Lookalike]:
    """Similar mail that waits for the same recipients, or reached them within the window. The most alike first."""
    since = datetime.now(UTC) - window
    shared: dict[str, list[str]] = {}
    for address in mail.recipients:
        mailbox = duplicates.mailbox_of(address)
        for run_id in store.marked(Mark.RECIPIENT, mailbox, run.id, UNCLAIMED, since, limit=_MOST_COMPARED):
            shared.setdefault(run_id, []).append(address)
    found = []
    for run_id, people in shared.items():
        with suppress(Damaged, NotFound):
            other = (folder := store.folder(run_id)).read()
            theirs = Outgoing.model_validate(folder.plan(other).prepared)
            if (likeness := _likeness(mail, theirs)) >= _ALIKE:
                reached = {duplicates.mailbox_of(to): at for to, _, at in duplicates.held(other)}
                by_time: dict[datetime | None, list[str]] = {}
                for address in people:
                    by_time.setdefault(reached.get(duplicates.mailbox_of(address)), []).append(address)
                quotable = (other.terms, theirs) if may_quote(run, other) else None
                is_same = theirs.body_sha256 == mail.body_sha256
                found += [Lookalike(quotable, is_same, some, at, likeness) for at, some in by_time.items()]
    return sorted(found, key=lambda each: -each.likeness)


def are_alike(one: Outgoing, other: Outgoing) -> bool:
    return _likeness(one, other) >= _ALIKE


def _likeness(one: Outgoing, other: Outgoing) -> float:
    """How alike two mails are: from 0 to 1 by the words that they share, and 2 for the same body."""
    if one.body_sha256 == other.body_sha256:
        return 2
    mine, theirs = (set(duplicates.words_in(mail.text)) for mail in (one, other))
    common, fewer = len(mine & theirs), min(len(mine), len(theirs))
    is_contained = common >= max(_ENOUGH_WORDS, _CONTAINED * fewer)
    # Within a conversation every mail has the same subject.
    is_same_matter = one.subject.casefold() == other.subject.casefold() and not one.references
    return max(duplicates.shared_part(mine, theirs), _ALIKE if is_contained or is_same_matter else 0)
