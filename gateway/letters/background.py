"""What an approver should know about other runs before answering a request."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from gateway.core import duplicates
from gateway.core.errors import Damaged, NotFound
from gateway.core.run import Run
from gateway.core.states import UNCLAIMED, State
from gateway.store.folder import RunFolder
from gateway.store.rows import Mark
from gateway.store.runs import Store


@dataclass(frozen=True)
class Background:
    """Other runs that bear on this one."""

    twins: list[Run] = field(default_factory=list)  # The same payload: one that ran, one that is open.
    other_mail: dict[str, Run] = field(default_factory=dict)  # By recipient: a mail that is pending, or sent lately.
    parent: tuple[RunFolder, Run] | None = None  # The run that this one revises or renews.


def gather(store: Store, run: Run) -> Background:
    def read(run_id: str | None) -> Run | None:
        with suppress(Damaged, NotFound):
            return store.folder(run_id).read() if run_id else None
        return None

    started = (State.DONE, State.UNKNOWN, State.RUNNING)
    twins = [
        store.latest_marked(Mark.EFFECT, run.frozen.effect_sha256, run.id, among) for among in (started, UNCLAIMED)
    ]
    since = datetime.now(UTC) - timedelta(seconds=run.terms.policy.duplicate_window or 0)
    other_mail = {
        recipient: found
        for recipient in run.frozen.recipients
        if (
            found := read(
                store.latest_marked(Mark.RECIPIENT, duplicates.mailbox_of(recipient), run.id, UNCLAIMED, since)
            )
        )
    }
    parent = read(run.terms.parent)
    return Background(
        [*filter(None, map(read, twins))], other_mail, (store.folder(parent.id), parent) if parent else None
    )
