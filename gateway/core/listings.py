"""What a run's log keeps of a digest: one numbered list of waiting plans, which one reply can decide.

A digest has no rules of its own. Each listed run notes the list, and judges its share of the reply like any other.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gateway.core import jsontext
from gateway.core.checks import Code
from gateway.core.events import ChatSent, Event, Judged, Listed, NoticeWritten
from gateway.core.notice_kinds import KINDS, MOST_DIGEST_ITEMS, kind_of
from gateway.core.plan import SHORT_HASH
from gateway.core.run import MAIL, Notice, Run
from gateway.core.verdict import Verdict

MOST_ITEMS = MOST_DIGEST_ITEMS


class Item(NamedTuple):
    """A plan in a digest. The item's number is its place in the list, from 1."""

    run_id: str
    plan_hash: str
    is_whole: bool  # All that would run was shown. Otherwise a reply to the list can only stop it.


class Owed(NamedTuple):
    """The one answer to a reply, however many runs that reply is about."""

    key: str
    kind: str
    listed: Listed
    reply: Judged
    is_last: bool


def list_hash(token_sha256: str, items: Sequence[Sequence[object]]) -> str:
    """A reply's subject has its first digits, so the approver's signature covers every plan's hash and number."""
    return jsontext.digest([token_sha256, [list(item) for item in items]])


def items_of(listed: Listed) -> list[Item]:
    return [Item(*item) for item in listed.items]


def number_of(run: Run, listed: Listed) -> int:
    return 1 + [item.run_id for item in items_of(listed)].index(run.id)


def listing(run: Run, digest: str | None) -> Listed | None:
    return next((listed for listed in run.of_type(Listed) if listed.digest == digest), None)


def key_of(digest: str) -> str:
    return f"digest:{digest[:SHORT_HASH]}"


def mails_of(run: Run, listed: Listed) -> list[Notice]:
    """The digest, and then each answer to a reply to it."""
    return [notice for key, notice in run.notices.items() if key.startswith(key_of(listed.digest))]


def files_of(run: Run, listed: Listed) -> set[str]:
    """A digest's own messages, and the replies to it that chose. They show all of its plans, and nothing else."""
    sent: list[Notice | ChatSent] = [
        *mails_of(run, listed),
        *(one for one in run.of_type(ChatSent) if one.key == key_of(listed.digest)),
    ]
    chose = (
        one for one in run.replies if one.digest == listed.digest and one.verdict in (Verdict.APPROVE, Verdict.REJECT)
    )
    return {one.file for one in sent if one.file} | {one.file for one in chose}


def own_mails(run: Run) -> list[str]:
    """The files of what was sent about this run alone, the request first."""
    return [notice.file for notice in run.notices.values() if notice.file and not kind_of(notice.kind).of_digest]


def is_by_mail(reply: Judged) -> bool:
    return reply.digest is not None and reply.channel == MAIL


def owed(run: Run) -> Iterator[Owed]:
    for reply in filter(is_by_mail, run.replies):
        if (listed := listing(run, reply.digest)) and (kind := _earned(reply)):
            left = KINDS[kind].most - sum(notice.kind == kind for notice in mails_of(run, listed))
            if left > 0 and (key := _answer_keys(run, listed, reply)[-1]) not in run.notices:
                yield Owed(key, kind, listed, reply, is_last=left == 1)


def has_told(run: Run, person: str, news: Event | None) -> bool:
    """Whether the answer to the person's digest reply was written after the event `news`, and so reported it."""
    replies = (reply for reply in run.replies if is_by_mail(reply) and reply.is_genuine and reply.person == person)
    keys = {key for one in replies if (listed := listing(run, one.digest)) for key in _answer_keys(run, listed, one)}
    heads = {written.head for written in run.of_type(NoticeWritten) if written.key in keys}
    return news is not None and any(event.hash in heads for event in run.events[news.seq - 1 :])


def _answer_keys(run: Run, listed: Listed, reply: Judged) -> list[str]:
    """The key of the answer to a reply, and one more for each time that the answer was outdated before it left."""
    keys = [f"{key_of(listed.digest)}:{run.files.get(reply.file, '')[:SHORT_HASH]}"]
    while (written := run.notices.get(keys[-1])) and written.is_outdated:
        keys.append(f"{keys[0]}:{len(keys) + 1}")
    return keys


def _earned(reply: Judged) -> str | None:
    if not reply.is_genuine:
        knows = all(reply.checks[name] == "pass" for name in ("not_automatic", "not_our_own", "token_matches"))
        is_for_us = knows and reply.checks["addressed_to_gateway"] == "pass" and reply.reason != Code.REPLAYED
        return "digest_warning" if is_for_us else None
    if reply.reading == "only_courtesy" and reply.checks["still_undecided"] != "pass":
        return None
    return "digest_help" if reply.verdict == Verdict.UNCLEAR or reply.reason == Code.NOT_NAMED else "digest_receipt"
