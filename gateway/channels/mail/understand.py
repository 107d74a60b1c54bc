"""Reading a mail with what is known of its writer, and learning from the buttons of a help mail."""

from dataclasses import replace

from gateway.channels.digests import reply as digest_reply
from gateway.channels.vocabulary import vocabulary_of
from gateway.core import events, listings
from gateway.core.additions import LINES_CODE, Addition, MailReading, additions_in, lines_code
from gateway.core.headers import Headers
from gateway.core.run import Run
from gateway.core.verdict import Reading, Verdict
from gateway.flow.ports import Context
from gateway.replies import read_reply
from gateway.store.signatures import Signatures


def understand(
    context: Context, run: Run, raw: bytes, headers: Headers, person: str | None
) -> tuple[Reading, list[events.Event]]:
    """The reading, and what the log needs to repeat it. `person` is None unless the mail is proven to be theirs."""
    if found := digest_reply.answered(run, headers):
        return _of_digest(context, run, found[0], raw, person)
    folder, signatures = context.store.folder(run.id), Signatures(context.store)
    sent = [folder.content(file) or b"" for file in listings.own_mails(run)]
    vocabulary, known = vocabulary_of(context.settings, run), signatures.of(person) if person else []
    reading = read_reply(raw, sent, vocabulary, known)
    if person is None:
        return reading, []

    shown = _shown_to(run, person, LINES_CODE.findall(f"{headers.subject} {reading.words}"))
    if shown and reading.reason == "changes_button":
        reading = replace(reading, words="\n".join([reading.words, *(line.text for line in shown)]), command=None)
    elif shown:
        confirming = read_reply(raw, sent, vocabulary, [*known, *shown])
        # A new mail may get another signature than a reply does. Then that is asked about in its turn.
        if confirming.verdict is Verdict.APPROVE or (confirming.unknown and confirming.reason != "unknown_words"):
            signatures.add(person, shown)
            reading = confirming
    noted = events.Additions(file="", unknown=reading.unknown, ignored=reading.ignored)
    return reading, [noted] if reading.unknown or reading.ignored else []


def _of_digest(
    context: Context, run: Run, listed: events.Listed, raw: bytes, person: str | None
) -> tuple[Reading, list[events.Event]]:
    choices = digest_reply.read(context, run, listed, raw, person)
    reading = choices.reading(listings.number_of(run, listed))
    chosen = events.Chosen(file="", approve=sorted(choices.approve), reject=sorted(choices.reject))
    ignored = reading.ignored if isinstance(reading, MailReading) else ()
    return reading, [chosen, events.Additions(file="", unknown=(), ignored=ignored)] if ignored else [chosen]


def _shown_to(run: Run, person: str, codes: list[str]) -> list[Addition]:
    """The lines of this person's own earlier reply that one of these codes stands for."""
    earlier = (events.Additions.about(reply, run.events) for reply in run.replies if codes and reply.person == person)
    asked = (additions_in(noted.unknown) for noted in earlier if noted)
    return next((lines for lines in asked if lines_code(lines) in codes), [])
