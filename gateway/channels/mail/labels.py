"""Filing a run's mail under a Gmail label. It only follows the index: no step waits for it, and no log tells of it.

Runs that changed in the last minutes come first, and are looked at until their mail is found: Gmail can take half a
minute to show it. Older runs get one look each, in order, behind a watermark. That is also how labelling catches up.
"""

import time
from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from datetime import UTC, datetime, timedelta
from functools import cached_property

from gateway.core import events, states
from gateway.core.errors import Damaged, NotFound
from gateway.core.jsontext import Json
from gateway.core.notice_kinds import kind_of
from gateway.core.run import MAIL, Run
from gateway.core.settings.mailbox import MailboxSettings
from gateway.core.states import State
from gateway.flow.ports import Chore, Context
from gateway.letters.receipt import is_routine
from gateway.mail.account import open_labeller
from gateway.mail.ports import Filing, Labeller

_EVERY = 2.0  # Seconds.
_RECENT = timedelta(minutes=10)
_OLD_RUNS_AT_ONCE = 100
_PREVIEWS = ("request", "escalation")


def labelling_chores(context: Context) -> list[Chore]:
    if context.settings.mailbox.provider != "gmail":
        return []
    return [Chore("labelling", _Labelling(context).catch_up, _EVERY)]


def filings(run: Run, mailbox: MailboxSettings) -> Iterator[Filing]:
    """Which of a run's mails to label and mark read. A receipt with news stays unread; strangers' mail is left."""
    marks = mailbox.marks_read != "never"
    decided = marks and run.state not in (State.FROZEN, State.PENDING)
    closed = marks and run.state not in states.UNCLAIMED  # Until then, a hold notice still wants attention.
    for sent in (event for event in run.of_type(events.NoticeSent) if event.via == MAIL):
        notice = run.notices[sent.key]
        if notice.kind in _PREVIEWS:
            read = decided or mailbox.marks_read == "sent"
        elif notice.kind == "receipt":
            read = marks and is_routine(run)
        else:
            read = closed and kind_of(notice.kind).asks
        read |= marks and _is_only_a_copy(run, sent)
        for message_id in sent.message_ids or notice.message_ids[:1]:
            yield Filing(message_id, mailbox.addresses, read)
    for reply in run.replies:
        if reply.verified and reply.channel == MAIL:
            yield Filing(reply.message_id, frozenset({reply.sender}), decided)


def _is_only_a_copy(run: Run, sent: events.NoticeSent) -> bool:
    """Whether every reader of this mail last replied in a chat, and was sent the same notice there."""
    failed = {event.message_id for event in run.of_type(events.ChatFailed)}
    same = (one for one in run.of_type(events.ChatSent) if one.key == sent.key and one.kind not in _PREVIEWS)
    told = {(one.person, one.channel) for one in same if one.message_id and one.message_id not in failed}
    last = {reply.person: reply.channel for reply in run.replies if reply.is_genuine}
    readers = [one.id for one in run.asked if one.emails[0] in sent.to]
    return bool(readers) and all((one, last.get(one)) in told for one in readers)


class _Labelling:
    """Labels runs' mail. A note keeps the watermark, and what is filed for each run that is past it or open."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._spent: list[tuple[float, int]] = []  # When we asked about how many mails, over the last minute.

    @cached_property
    def _labeller(self) -> Labeller | None:
        return open_labeller(self._context.settings)

    def catch_up(self) -> None:
        store, mailbox = self._context.store, self._context.settings.mailbox
        if not (mailbox.files_mail and self._labeller and self._labeller.is_allowed()):
            return
        setup = [mailbox.address, mailbox.label, mailbox.marks_read]
        before = store.read_note("labels")
        fresh: Json = {"setup": setup, "after": ["", ""], "runs": {}}
        note = deepcopy(before) if before.get("setup") == setup else fresh
        horizon = datetime.now(UTC) - _RECENT
        recent = sorted(store.changed_since(horizon), key=lambda row: row.changed_at, reverse=True)
        old = store.changed_after(note["after"], horizon, _OLD_RUNS_AT_ONCE)
        due = [row for row in recent if self._context.backoff.ready(f"label {row.run_id}")]
        looked_at = self._file(
            self._labeller, mailbox, [(row.run_id, row.changed_at) for row in due + old], note["runs"]
        )
        for run_id, state, *_, changed_at in old:
            if run_id not in looked_at:
                break
            note["after"] = [changed_at, run_id]
            self._context.backoff.forget(f"label {run_id}")
            if state not in states.OPEN:
                note["runs"].pop(run_id, None)
        if note != before:
            store.write_note("labels", note)

    def _file(self, labeller: Labeller, mailbox: MailboxSettings, runs: list[tuple[str, str]], known: Json) -> set[str]:
        """File the mail of as many runs as this minute allows, and return those runs."""
        self._spent = [(at, count) for at, count in self._spent if time.monotonic() - at < 60]
        allowance = labeller.mails_a_minute - sum(count for _, count in self._spent)
        unfiled: dict[tuple[str, str], list[Filing]] = {}
        looked_at = set()
        for run_id, changed_at in runs:
            if known.get(run_id, {}).get("done_at") != changed_at:
                if allowance <= 0:
                    break
                unfiled[run_id, changed_at] = self._unfiled(run_id, mailbox, known.get(run_id, {}).get("filed", {}))
                allowance -= len(unfiled[run_id, changed_at])
            looked_at.add(run_id)

        found: set[Filing] = set()
        if batch := [filing for some in unfiled.values() for filing in some]:
            found = labeller.file(batch, mailbox.label)
            self._spent.append((time.monotonic(), len(batch)))
        for (run_id, changed_at), some in unfiled.items():
            entry = known.setdefault(run_id, {"filed": {}})
            entry["filed"] |= {filing.message_id: filing.mark_read for filing in some if filing in found}
            if found.issuperset(some):
                entry["done_at"] = changed_at
                self._context.backoff.forget(f"label {run_id}")
            else:
                self._context.backoff.failed(f"label {run_id}")
        return looked_at

    def _unfiled(self, run_id: str, mailbox: MailboxSettings, filed: dict[str, bool]) -> list[Filing]:
        """The run's filings that are still to do. None is repeated, so a preview that is marked unread stays so."""
        with suppress(Damaged, NotFound):
            wanted = filings(self._context.store.folder(run_id).read(), mailbox)
            return [
                filing
                for filing in wanted
                if (filing.mark_read and not filed.get(filing.message_id))
                or (mailbox.label and filing.message_id not in filed)
            ]
        return []
