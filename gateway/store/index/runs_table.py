"""What the index keeps of a run: one row to list and schedule it by, and marks to find it by."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from gateway.core import duplicates, events, states, tokens
from gateway.core.audience import APART
from gateway.core.plan import SHORT_HASH
from gateway.core.result import deciders, result_document
from gateway.core.run import MAIL, Run
from gateway.core.times import stamp
from gateway.store.folder import fingerprint

VERSION = 3
DAMAGED = "damaged"  # Stands in the state column. It is no state: such a run has none that can be trusted.

SCHEMA = """
CREATE TABLE IF NOT EXISTS progress (journal TEXT, listing INTEGER, record TEXT);
INSERT INTO progress SELECT '', 0, '' WHERE NOT EXISTS (SELECT * FROM progress);
CREATE TABLE IF NOT EXISTS runs (
    run_id TEXT PRIMARY KEY, state TEXT, decision_scope TEXT, summary TEXT, proposer TEXT, plan_hash TEXT,
    created_at TEXT, expires_at TEXT, changed_at TEXT, act_at TEXT, tell_at TEXT, outcome TEXT, fingerprint TEXT
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS by_state ON runs (state, created_at);
CREATE INDEX IF NOT EXISTS by_scope ON runs (decision_scope, created_at);
CREATE INDEX IF NOT EXISTS by_age ON runs (created_at);
CREATE INDEX IF NOT EXISTS by_change ON runs (changed_at);
CREATE INDEX IF NOT EXISTS by_proposer ON runs (proposer, created_at);
CREATE INDEX IF NOT EXISTS by_ending ON runs (substr(run_id, -8));
CREATE INDEX IF NOT EXISTS to_revise ON runs (proposer) WHERE state = 'changes_requested';
CREATE INDEX IF NOT EXISTS to_act ON runs (act_at) WHERE act_at IS NOT NULL;
CREATE INDEX IF NOT EXISTS to_tell ON runs (tell_at) WHERE tell_at IS NOT NULL;
CREATE TABLE IF NOT EXISTS marks (
    run_id TEXT, kind TEXT, value TEXT, at TEXT, PRIMARY KEY (run_id, kind, value)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS by_mark ON marks (kind, value, at);
"""


class Mark(StrEnum):
    TOKEN = "token"  # Its fingerprint.
    HASH = "hash"  # As short as in the subject.
    MESSAGE = "message"  # The id of a mail that we sent.
    CHAT = "chat"  # The id of a card, or of another chat message that we sent. See `chat_mark`.
    HEARD = "heard"  # The same, of a chat message that is among the replies.
    DIGEST = "digest"  # A person and an occasion for which one was written.
    EXECUTED = "executed"  # The id of a mail that was the plan. Answers to it are not ours to read; bounces are.
    PROPOSAL = "proposal"  # A digest of everything that was proposed.
    EFFECT = "effect"  # A digest of scope, payload and files alone.
    KEY = "key"
    APART = "apart"  # The hash of a message that is kept outside the runs, for as long as one of them names it.
    PARENT = "parent"
    APPROVER = "approver"  # A name, an address or a phone number.
    DECIDER = "decider"  # The same, of someone whose reply decided the run.
    MAY_STOP = "may_stop"  # The same, of someone who was asked about an earlier version.
    RECIPIENT = "recipient"  # Of a mail that may yet go out, or went.
    SENT = "sent"  # A recipient and a body, for the duplicate lock.
    # These come from the record alone.
    RESTORE = "restore"  # Each entry that was recovered.
    REVOKED = "revoked"  # An API key's digest.
    ROTATED = "rotated"  # The digest of an API key that was rotated.
    POLICY = "policy"  # The digest of the latest.
    PRUNED = "pruned"


class Summary(NamedTuple):
    row: tuple[str | None, ...]
    marks: set[tuple[str, ...]]


def summary(run: Run) -> Summary:
    from gateway.core import agenda  # noqa: PLC0415 (with it come all the rules, which only a change needs)

    terms, created = run.terms, stamp(run.terms.created_at)
    listed = (run.id, str(run.state), terms.decision_scope, terms.summary, terms.proposer, terms.plan_hash, created)
    times = (terms.expires_at, run.events[-1].at, agenda.act_at(run), agenda.tell_at(run))
    dated = dict.fromkeys(_marks(run), created) | {(kind, value): stamp(at) for kind, value, at in _mail_marks(run)}
    marks: set[tuple[str, ...]] = {(run.id, str(kind), value, at) for (kind, value), at in dated.items()}
    return Summary(
        (*listed, *(stamp(time) if time else None for time in times), _outcome(run), fingerprint(run)), marks
    )


def put(db: sqlite3.Connection, run: Summary) -> None:
    db.execute("REPLACE INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", run.row)
    known = set(map(tuple, db.execute("SELECT * FROM marks WHERE run_id = ?", run.row[:1])))
    if outdated := known - run.marks:
        db.executemany("DELETE FROM marks WHERE (run_id, kind, value, at) = (?, ?, ?, ?)", outdated)
    db.executemany("REPLACE INTO marks VALUES (?, ?, ?, ?)", run.marks - known)


def put_damaged(db: sqlite3.Connection, run_id: str, cause: str, remains: Run | None, token: str | None) -> None:
    """Index a damaged run. Its marks are kept or salvaged, so that its key, sent mail and replies still count."""
    if remains and not db.execute("SELECT 1 FROM runs WHERE run_id = ?", (run_id,)).fetchall():
        with suppress(KeyError, TypeError, ValueError, AttributeError):
            put(db, summary(remains))
    created = "{}{}{}{}-{}{}-{}{}T{}{}:{}{}:{}{}.000Z".format(*run_id.replace("T", ""))
    db.execute("INSERT OR IGNORE INTO runs (run_id, created_at) VALUES (?, ?)", (run_id, created))
    if token:
        db.execute("REPLACE INTO marks VALUES (?, ?, ?, ?)", (run_id, Mark.TOKEN, tokens.fingerprint(token), created))
    db.execute(
        "UPDATE runs SET state = ?, summary = ?, act_at = NULL, tell_at = NULL, outcome = NULL, fingerprint = NULL "
        "WHERE run_id = ?",
        (DAMAGED, cause, run_id),
    )


def forget(db: sqlite3.Connection, run_id: str) -> None:
    """Drop a run that is gone. An unstarted run may be put back, so the marks that recognise replies to it stay."""
    gone = db.execute("SELECT state FROM runs WHERE run_id = ?", (run_id,)).fetchall()
    if not gone:
        return
    kept = (Mark.TOKEN, Mark.MESSAGE) if gone[0][0] in {*states.UNCLAIMED, DAMAGED} else ("", "")
    db.execute("DELETE FROM runs WHERE run_id = ?", (run_id,))
    db.execute("DELETE FROM marks WHERE run_id = ? AND kind NOT IN (?, ?)", (run_id, *kept))


def _outcome(run: Run) -> str | None:
    """What `list` says of a run besides the columns that it is looked up by."""
    try:
        result = result_document(run)
    except (KeyError, TypeError, AttributeError):  # A damaged log may lack the reply that decided it. Its marks count.
        return None
    decided_at = result["approved_at"] or (result["ended_at"] if result["decided_by"] else None)
    copied = {key: result[key] for key in ("executor", "decided_by", "started_at", "ended_at", "reason")}
    return json.dumps({"approvers": [person.id for person in run.asked], "decided_at": decided_at, **copied})


def chat_mark(channel: str, message_id: str) -> str:
    return f"{channel} {message_id}"


def _marks(run: Run) -> Iterator[tuple[Mark, str]]:
    frozen = run.frozen
    yield Mark.TOKEN, run.token_fingerprint
    yield Mark.HASH, run.terms.plan_hash[:SHORT_HASH]
    yield Mark.PROPOSAL, frozen.proposal_sha256
    yield from ((Mark.EFFECT, effect) for effect in (frozen.effect_sha256, frozen.unfilled_sha256) if effect)
    if frozen.key_sha256:
        yield Mark.KEY, frozen.key_sha256
    if run.terms.parent:
        yield Mark.PARENT, run.terms.parent
    for listed in run.of_type(events.Listed):
        yield Mark.TOKEN, listed.token_sha256
        yield from [(Mark.DIGEST, listed.occasion)] if listed.occasion else []
    yield from ((Mark.APART, digest) for path, digest in run.files.items() if path.startswith(APART))
    yield from ((Mark.APART, held.message) for held in run.of_type(events.Held))
    yield from ((Mark.APART, word.by_message) for word in run.of_type(events.LetGo))
    for message_id in run.message_ids:
        yield Mark.MESSAGE, message_id
    for sent in run.of_type(events.ChatSent):
        if sent.message_id:
            yield Mark.CHAT, chat_mark(sent.channel, sent.message_id)
        if sent.known_as:
            yield Mark.APPROVER, sent.known_as
    for reply in run.replies:
        if reply.channel != MAIL:
            yield Mark.HEARD, chat_mark(reply.channel, reply.message_id)
    for event in run.events:
        if isinstance(event, events.Reserved | events.Delivered):
            yield Mark.EXECUTED, event.message_id
    for person in run.terms.asked_before if run.state in states.UNCLAIMED else ():
        yield from ((Mark.MAY_STOP, name) for name in (*person.emails, *person.chats.values()))
    decided = deciders(run)
    for person in run.asked:
        for name in (person.id.lower(), *person.emails, *person.chats.values()):
            yield Mark.APPROVER, name
            if person.id in decided:
                yield Mark.DECIDER, name


def _mail_marks(run: Run) -> Iterator[tuple[Mark, str, datetime]]:
    if run.state in states.OPEN:
        for recipient in run.frozen.recipients:
            yield Mark.RECIPIENT, duplicates.mailbox_of(recipient), run.terms.created_at
    for recipient, body, at in duplicates.held(run):
        yield Mark.RECIPIENT, duplicates.mailbox_of(recipient), at
        yield Mark.SENT, duplicates.fingerprint(recipient, body), at
