"""What evidence would hand to whoever gets a copy: reply tokens, secrets, and the text of other runs.

Evidence cannot be masked, since its hashes and signatures cover it. So `export` looks before it copies.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import timedelta
from email.errors import MessageError
from pathlib import Path

from gateway.core import eml, tokens
from gateway.core.audience import APART
from gateway.core.errors import Damaged, NotFound
from gateway.core.headers import QUOTES_MARK, Headers, decoded
from gateway.core.masking import file_for_readers, for_readers, mask
from gateway.core.outgoing import Outgoing
from gateway.core.run import Run
from gateway.letters.lookalikes import are_alike
from gateway.store.folder import RunFolder
from gateway.store.index.runs_table import Mark
from gateway.store.runs import Store

MARKS_ITS_QUOTES = 3  # The first format whose mails name the runs that they quote.


def tokens_in(store: Store, messages: Iterable[Path]) -> list[tuple[Run, str]]:
    """Each run with a token in these messages, its own or a digest's, and that token's fingerprint."""
    raws = (file.read_bytes() for file in messages if file.is_file())
    found = {token for raw in raws for text in (raw.decode("latin-1"), *_texts(raw)) for token in tokens.find(text)}
    marks = map(tokens.fingerprint, found)
    return [(run, mark) for mark in marks for run in store.readable(store.find(Mark.TOKEN, mark, limit=-1))]


def requests_in(store: Store, messages: Iterable[Path]) -> list[Run]:
    """The runs whose own token is in these messages, as when a reply quotes or encloses their request."""
    return [run for run, token in tokens_in(store, messages) if run.token_fingerprint == token]


def quoted_in(folder: RunFolder, file: str) -> set[str]:
    """The runs that one of the gateway's mails says it quotes."""
    return set(Headers(folder.content(file) or b"").get(QUOTES_MARK.lower()).split())


def quoted_unmarked(store: Store, old: Sequence[Run], others: Iterable[str]) -> set[str]:
    """Those of `others` that runs of an earlier format may quote.

    That is an earlier version, a twin, a similar mail, or a run that kept a copy of the same loose message.
    """
    copies, parents = {one for run in old for one in _own_replies(run)}, {run.terms.parent for run in old}
    by_mark: dict[str, list[Run]] = {}
    for run in old:
        for mark in (run.frozen.effect_sha256, *run.frozen.recipients):
            by_mark.setdefault(mark, []).append(run)

    def is_quoted(other: Run) -> bool:
        near = (run for mark in (other.frozen.effect_sha256, *other.frozen.recipients) for run in by_mark.get(mark, ()))
        is_tied = other.id in parents or not copies.isdisjoint(_own_replies(other))
        return is_tied or any(_was_warned_of(store, run, other) for run in near)

    return {other.id for run_id in others for other in store.readable([run_id]) if is_quoted(other)}


def holds_a_secret(folder: RunFolder) -> bool:
    """Whether masking finds a secret in the run's payload, its files or its stored replies."""
    with suppress(NotFound, Damaged):
        plan = folder.exact_plan(run := folder.read())
        files = (folder.stored(run, f"files/{file.name}") for file in plan.files)
        if for_readers(plan).payload != plan.payload or any(file_for_readers(one) != one for one in files):
            return True
        for reply in run.replies:
            raw = folder.content(reply.file) or b""
            texts = [raw.decode(errors="replace")] if reply.file.endswith(".json") else _texts(raw)
            if any(mask(text) != text for text in map(tokens.redact, texts)):
                return True
    return False


def _was_warned_of(store: Store, run: Run, other: Run) -> bool:
    """Whether a run's request told of another that has the same effect, or one of its recipients."""
    if other.terms.created_at > run.terms.created_at:
        return False
    if not run.terms.policy.action.is_mail:
        return True
    since = run.terms.created_at - timedelta(seconds=run.terms.policy.duplicate_window or 0)
    if other.ending and other.ending.at < since:
        return False
    with suppress(Damaged):
        return are_alike(*(Outgoing.model_validate(store.folder(one.id).plan(one).prepared) for one in (run, other)))
    return True


def _own_replies(run: Run) -> set[str | None]:
    """The hashes of the messages that a run keeps in its own folder, apart from answers to digests."""
    return {run.files.get(one.file) for one in run.replies if not (one.digest or one.file.startswith(APART))} - {None}


def _texts(raw: bytes) -> Iterator[str]:
    """The subject and the content of a mail, and of whatever text or mail is attached to it."""
    yield Headers(raw).subject
    with suppress(eml.OverLimit, MessageError, ValueError, LookupError, TypeError):
        for part in eml.parse(raw).walk():
            yield decoded(str(part.get("subject", "")))
            if part.get_content_maintype() == "text" or (part.get_filename() or "").lower().endswith(".eml"):
                yield eml.body(part)
