"""Reading a mail with what is known of its writer's signature, and learning more from the buttons of a help mail."""

from dataclasses import replace

from gateway.channels.digests import reply as digest_reply
from gateway.channels.vocabulary import vocabulary_of
from gateway.core import events, listings
from gateway.core.additions import LINES_CODE, Addition, MailReading, additions_in, lines_code
from gateway.core.headers import Headers
from gateway.core.run import MAIL, Run
from gateway.core.verdict import Reading, Verdict
from gateway.flow.ports import Context
from gateway.replies import read_reply
from gateway.replies.memory import shown_to_be_added
from gateway.store.index.runs_table import Mark
from gateway.store.signatures import Signatures


def understand(
    context: Context, run: Run, raw: bytes, headers: Headers, person: str | None
) -> tuple[Reading, list[events.Event]]:
    """The reading, and what the log needs to repeat it. `person` is None unless the mail is proven to be theirs."""
    if found := digest_reply.answered(run, headers):
        return _of_digest(context, run, found[0], raw, person)
    signatures = Signatures(context.store)
    reading, learnt = _read(context, run, raw, headers, person, signatures.of(person) if person else [])
    if person is None:
        return reading, []
    if learnt:
        signatures.add(person, learnt)
    noted = events.Additions(file="", unknown=reading.unknown, ignored=reading.ignored)
    return reading, [noted] if reading.unknown or reading.ignored else []


def well_founded(context: Context, person: str, lines: list[Addition]) -> list[Addition]:
    """Those of the lines that need no proof, or that the person's stored replies teach when they are read again."""
    store, taught = context.store, list[Addition]()
    for run_id in reversed(store.find(Mark.APPROVER, person.lower(), limit=-1)):
        for run in store.readable([run_id]):
            was_asked = any(noted.unknown for noted in run.of_type(events.Additions))
            for reply in run.replies if was_asked else ():
                if reply.person == person and reply.channel == MAIL and reply.is_genuine:
                    raw = store.folder(run_id).content(reply.file) or b""
                    taught += _read(context, run, raw, Headers(raw), person, taught)[1]
    no_mail = MailReading(Verdict.UNCLEAR, "empty")
    taught += shown_to_be_added(replace(no_mail, unknown=tuple(lines)), no_mail, [], vocabulary_of(context.settings))
    return [line for line in lines if line in taught]


def _read(
    context: Context, run: Run, raw: bytes, headers: Headers, person: str | None, known: list[Addition]
) -> tuple[MailReading, list[Addition]]:
    """The reading of a reply to a run, and the lines that the reply shows to be added by its writer's mail system."""
    folder, vocabulary = context.store.folder(run.id), vocabulary_of(context.settings, run)
    sent = [folder.content(file) or b"" for file in listings.own_mails(run)]
    reading, learnt = read_reply(raw, sent, vocabulary, known), list[Addition]()
    file, shown = _shown_to(run, person, LINES_CODE.findall(f"{headers.subject} {reading.words}") if person else [])
    if shown and reading.reason == "changes_button":
        reading = replace(reading, words="\n".join([reading.words, *(line.text for line in shown)]), command=None)
    elif shown:
        confirming = read_reply(raw, sent, vocabulary, [*known, *shown])
        # A new mail may get another signature than a reply does. Then that is asked about in its turn.
        if confirming.verdict is Verdict.APPROVE or (confirming.unknown and confirming.reason != "unknown_words"):
            asked = replace(read_reply(folder.content(file) or b"", sent, vocabulary, known), unknown=tuple(shown))
            reading, learnt = confirming, shown_to_be_added(asked, confirming, known, vocabulary)
    return reading, [*learnt, *(reading.card if reading.verdict is Verdict.APPROVE else ())]


def _of_digest(
    context: Context, run: Run, listed: events.Listed, raw: bytes, person: str | None
) -> tuple[Reading, list[events.Event]]:
    choices = digest_reply.read(context, run, listed, raw, person)
    reading = choices.reading(listings.number_of(run, listed))
    chosen = events.Chosen(file="", approve=sorted(choices.approve), reject=sorted(choices.reject))
    ignored = reading.ignored if isinstance(reading, MailReading) else ()
    return reading, [chosen, events.Additions(file="", unknown=(), ignored=ignored)] if ignored else [chosen]


def _shown_to(run: Run, person: str | None, codes: list[str]) -> tuple[str, list[Addition]]:
    """The file of this person's own earlier reply, and its lines, that one of these codes stands for."""
    for reply in (reply for reply in run.replies if codes and reply.person == person):
        noted = events.Additions.about(reply, run.events)
        if noted and lines_code(lines := additions_in(noted.unknown)) in codes:
            return reply.file, lines
    return "", []
