"""What an approver should know about other runs before answering a request."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from gateway.core import duplicates
from gateway.core.errors import Damaged, NotFound
from gateway.core.run import Run
from gateway.core.times import stamp
from gateway.flow.ports import Context
from gateway.store.rows import Mark

if TYPE_CHECKING:
    from gateway.letters import Background

_UNCLAIMED = "state IN ('frozen', 'pending', 'approved')"


def gather(context: Context, run: Run) -> "Background":
    from gateway.letters import Background

    store, frozen = context.store, run.events[0].data

    def others(run_ids: list[str]) -> list[Run]:
        found = []
        for run_id in run_ids:
            with suppress(Damaged, NotFound):
                found += [store.folder(run_id).read()] if run_id != run.id else []
        return found

    def sharing(kind: Mark, value: str, condition: str, *values: object) -> list[Run]:
        sql = (
            "SELECT run_id FROM marks JOIN runs USING (run_id) WHERE kind = ? AND value = ? AND run_id != ? "
            f"AND {condition} ORDER BY at DESC LIMIT 1"
        )
        return others([run_id for (run_id,) in store.index.query(sql, (kind, value, run.id, *values))])

    twins = sharing(Mark.EFFECT, frozen["effect_sha256"], "state IN ('done', 'unknown', 'running')")
    twins += sharing(Mark.EFFECT, frozen["effect_sha256"], _UNCLAIMED)
    since = stamp(datetime.now(UTC) - timedelta(seconds=run.terms.policy.duplicate_window or 0))
    other_mail = {
        recipient: found[0]
        for recipient in frozen["recipients"]
        if (found := sharing(Mark.RECIPIENT, duplicates.mailbox_of(recipient), f"(at >= ? OR {_UNCLAIMED})", since))
    }
    parents = others([run.terms.parent] if run.terms.parent else [])
    return Background(twins, other_mail, (store.folder(parents[0].id), parents[0]) if parents else None)
