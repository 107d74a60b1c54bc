"""Making a `Reply` of a mail: what it says, what it cites, and whether its sender is genuine."""

from gateway.channels.mail import match
from gateway.channels.mail.key_ring import KeyRing
from gateway.channels.mail.learning import understand
from gateway.core import events, tokens
from gateway.core.headers import OWN_MARK, Headers
from gateway.core.jsontext import Json
from gateway.core.reply import Reply, When
from gateway.core.run import MAIL, Run
from gateway.core.settings import Settings
from gateway.core.verdict import Authentication, Reading, Verdict
from gateway.flow.ports import Context
from gateway.mail.auth import Trust, authenticate
from gateway.mail.ports import Incoming
from gateway.replies.mime import GMAIL_REACTION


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
    keys, settings = Json(), context.settings

    def lookup(name: str) -> str | None:
        if (key := ring.look_up(name)) is not None:
            keys[name] = key
        return key

    citation = match.cite(run, headers, mail.raw)
    person, writer = run.terms.policy.person(headers.sender), settings.person_at(headers.sender)
    writer = writer or next((one for one in run.terms.asked_before if one.answers_from(headers.sender)), None)
    if person or writer:
        trust = trust_of(settings)
        labels = mail.labels - {"TRASH"}  # From there it can only stop, and a stop must not be lost.
        genuine = authenticate(mail.raw, headers.sender, trust, lookup, labels=labels, tied_by=citation.tied_by)
    else:  # A stranger does not get to make us wait on their DNS.
        genuine = Authentication(False, "none", "Only the mail of someone in the config is authenticated.")

    is_theirs = genuine.passed and not (mail.is_filed_away or mail.cut_short or OWN_MARK in headers)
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
    copied, addressed = (match.is_for_us(settings, headers, field) for field in ("cc", "to"))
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
        aside=mail.is_filed_away,
        gesture="reaction" if GMAIL_REACTION.encode() in mail.raw else None,
        signatures=headers.signatures,
    )
    return reply, [*evidence, events.DkimKeys(file="", keys=keys)] if keys else evidence
