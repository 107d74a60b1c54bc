"""A mail that answers a digest: which one, and what it says about each run."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

from gateway.core import listings, tokens
from gateway.core.additions import Addition
from gateway.core.events import ListClosed, Listed
from gateway.core.headers import Headers
from gateway.core.reply import Citation
from gateway.core.run import Run
from gateway.core.settings import Settings
from gateway.core.verdict import Stop
from gateway.flow.ports import Context
from gateway.mail.citation import subject_tag
from gateway.mail.ports import Incoming
from gateway.replies import load_vocabulary
from gateway.replies.choices import Choices, read_mailed_choices
from gateway.store.signatures import Signatures


def answered(run: Run, headers: Headers) -> tuple[Listed, Citation] | None:
    """The run's digest that a mail answers, by its subject or else its thread, and what the mail thereby cites."""
    tag, digests = subject_tag(headers.subject), run.of_type(Listed)
    fingerprint = tokens.fingerprint(tag.token) if tag.token else None
    by_token = (("subject", listed) for listed in digests if listed.token_sha256 == fingerprint)
    by_thread = (
        (name, listed)
        for name, id in headers.references
        for listed in digests
        if any(id in notice.message_ids for notice in listings.mails_of(run, listed))
    )
    if fingerprint == run.token_fingerprint or not (found := next(by_token, None) or next(by_thread, None)):
        return None
    tied_by, listed = found
    cited = cite(run, listed)
    token = None if tied_by == "subject" else tag.token
    plan_hash = cited.plan_hash if listed.digest.startswith(tag.plan_hash or "") else tag.plan_hash
    return listed, replace(cited, tied_by=tied_by, token=token, plan_hash=plan_hash)


def cite(run: Run, listed: Listed) -> Citation:
    """What an answer to this digest says of one of its runs, on any channel."""
    item = listings.items_of(listed)[listings.number_of(run, listed) - 1]
    saw = run.notices[listings.key_of(listed.digest)].shows
    is_closed = any(closed.digest == listed.digest for closed in run.of_type(ListClosed))
    cited = Citation("card", None, item.plan_hash, answers_us=True, digest=listed.digest, saw=saw)
    return replace(cited, in_part=not item.is_whole, is_closed=is_closed)


def choices_in(
    raw: bytes,
    run: Run,
    listed: Listed,
    content: Callable[[str], bytes | None],
    known: Sequence[Addition],
    settings: Settings | None = None,
) -> Choices:
    sent = [content(notice.file) or b"" for notice in listings.mails_of(run, listed) if notice.file]
    return _read_once(raw, tuple(sent), len(listed.items), settings.vocabulary if settings else (), tuple(known))


@lru_cache(maxsize=1)  # Each of a digest's runs asks in turn, and a long quote is slow to subtract.
def _read_once(
    raw: bytes, sent: tuple[bytes, ...], count: int, vocabulary: tuple[Path, ...], known: tuple[Addition, ...]
) -> Choices:
    return read_mailed_choices(raw, sent, count, partial(load_vocabulary, vocabulary), known)


def read(context: Context, run: Run, listed: Listed, raw: bytes, person: str | None) -> Choices:
    known = Signatures(context.store).of(person) if person else []
    return choices_in(raw, run, listed, context.store.folder(run.id).content, known, context.settings)


def spread(context: Context, run_ids: list[str], headers: Headers, mail: Incoming) -> tuple[list[str], Choices | None]:
    """The runs that a mail is about, and its choices if it answers a digest, which may list further runs."""
    for run in context.store.readable(run_ids):
        if found := answered(run, headers):
            person, listed = run.terms.policy.person(headers.sender), found[0]
            choices = read(context, run, listed, mail.raw, person.id if person else None)
            numbers = {item.run_id: number for number, item in enumerate(listings.items_of(listed), 1)}
            known = [run_id for run_id in numbers if run_id in run_ids or context.store.named(run_id)]
            is_sure = len(tokens.find(headers.subject)) <= 1 and not mail.cut_short  # The rest may stop any.
            is_all = Stop.EVERYTHING in choices.otherwise.stop
            meant = [run_id for run_id in known if choices.concerns(numbers[run_id]) or not is_sure or is_all]
            return [*(run_id for run_id in run_ids if run_id not in numbers), *(meant or known)], choices
    return run_ids, None
