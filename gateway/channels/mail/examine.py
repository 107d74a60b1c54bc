"""Making a `Reply` of a mail: what it says, what it cites, and whether its sender is genuine."""

from dataclasses import replace

from gateway.channels.digests import reply as digest_reply
from gateway.channels.mail import match
from gateway.channels.mail.key_ring import KeyRing
from gateway.channels.vocabulary import vocabulary_of
from gateway.core import events, listings, tokens
from gateway.core.additions import LINES_CODE, Addition, MailReading, additions_in, lines_code
from gateway.core.headers import OWN_MARK, Headers
from gateway.core.jsontext import Json
from gateway.core.reply import Reply, When
from gateway.core.run import MAIL, Run
from gateway.core.settings import Settings
from gateway.core.verdict import Authentication, Reading, Verdict
from gateway.flow.ports import Context
from gateway.mail.auth import Trust, authenticate
from gateway.mail.ports import ASIDE, Incoming
from gateway.replies import read_reply
from gateway.replies.memory import shown_to_be_added
from gateway.replies.mime import GMAIL_REACTION
from gateway.store.signatures import Signatures


def trust_of(settings: Settings) -> Trust:
    mailbox = settings.mailbox
    return Trust(
        authserv_id=mailbox.authserv_id,
        provider=mailbox.provider,
        exchange_internal=mailbox.trust_exchange_internal,
        own_addresses=mailbox.addresses,
        required=not mailbox.accept_unauthenticated,
    )


def when_of(mail: Incoming, headers: Headers) -> When:
    """A mail's place in time. No mail counts as written after it arrived, or a fast clock would outrank later mail."""
    return When(MAIL, mail.arrived_at, headers.date and min(headers.date, mail.arrived_at))


def examine(
    context: Context, ring: KeyRing, run: Run, mail: Incoming, headers: Headers
) -> tuple[Reply, list[events.Event]]:
    """The reply, and what else to record with it: the lines and keys that it was judged by. Raises DnsUnavailable."""
    keys = Json()

    def lookup(name: str) -> str | None:
        if (key := ring.look_up(name)) is not None:
            keys[name] = key
        return key

    citation = match.cite(run, headers, mail.raw)
    person, writer = run.terms.policy.person(headers.sender), context.settings.person_at(headers.sender)
    writer = writer or next((one for one in run.terms.asked_before if one.answers_from(headers.sender)), None)
    if person or writer:
        trust = trust_of(context.settings)
        labels = mail.labels - {"TRASH"}  # From there it can only stop, and a stop must not be lost.
        genuine = authenticate(mail.raw, headers.sender, trust, lookup, labels=labels, tied_by=citation.tied_by)
    else:  # A stranger does not get to make us wait on their DNS.
        genuine = Authentication(False, "none", "Only the mail of someone in the config is authenticated.")

    aside = not mail.labels.isdisjoint({ASIDE, "TRASH"})
    is_theirs = genuine.passed and not (aside or mail.cut_short or OWN_MARK in headers)
    reading: Reading
    reading, evidence = understand(context, run, mail.raw, headers, person.id if person and is_theirs else None)
    is_bold = reading.verdict is Verdict.APPROVE or reading.command  # It would do more than stop.
    if is_bold and len(tokens.find(headers.subject)) > 1:
        reading = reading.unclear("several_tokens")
    if mail.cut_short and (is_bold or reading.verdict is Verdict.CHANGES):
        reading = reading.unclear("too_large")  # The rest might take it back.
    if mail.cut_short and (person or writer) and not genuine.passed and reading.verdict is not Verdict.AUTOMATIC:
        # Our own cut broke any signature. It may be a "stop", so it withdraws a yes, and can do no more.
        genuine = Authentication(True, "unchecked", "It was too large to be checked, so it counts only as doubt.")
        reading = Reading(Verdict.UNCLEAR, "too_large")
    copied, addressed = (match.is_for_us(context.settings, headers, field) for field in ("cc", "to"))
    if copied and not addressed and is_bold:
        reading = reading.unclear("only_copied")  # That "ok" was for someone else.
    reply = Reply(
        channel=MAIL,
        message_id=headers.message_id,
        sender=headers.sender,
        arrived_at=mail.arrived_at,
        written_at=when_of(mail, headers).written_at,
        citation=citation,
        reading=reading,
        authentication=genuine,
        writer=writer,
        addressed=addressed or copied,
        ours=OWN_MARK in headers or headers.message_id in run.message_ids,
        aside=aside,
        gesture="reaction" if GMAIL_REACTION.encode() in mail.raw else None,
        signatures=headers.signatures,
    )
    return reply, [*evidence, events.DkimKeys(file="", keys=keys)] if keys else evidence


# Reading a mail with what is known of its writer, and learning from the buttons of a help mail.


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

    file, shown = _shown_to(run, person, LINES_CODE.findall(f"{headers.subject} {reading.words}"))
    if shown and reading.reason == "changes_button":
        reading = replace(reading, words="\n".join([reading.words, *(line.text for line in shown)]), command=None)
    elif shown:
        confirming = read_reply(raw, sent, vocabulary, [*known, *shown])
        # A new mail may get another signature than a reply does. Then that is asked about in its turn.
        if confirming.verdict is Verdict.APPROVE or (confirming.unknown and confirming.reason != "unknown_words"):
            asked = replace(read_reply(folder.content(file) or b"", sent, vocabulary, known), unknown=tuple(shown))
            signatures.add(person, shown_to_be_added(asked, confirming, known, vocabulary))
            reading = confirming
    if reading.verdict is Verdict.APPROVE and reading.card:
        signatures.add(person, reading.card)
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


def _shown_to(run: Run, person: str, codes: list[str]) -> tuple[str, list[Addition]]:
    """The file of this person's own earlier reply, and its lines, that one of these codes stands for."""
    for reply in (reply for reply in run.replies if codes and reply.person == person):
        noted = events.Additions.about(reply, run.events)
        if noted and lines_code(lines := additions_in(noted.unknown)) in codes:
            return reply.file, lines
    return "", []
