"""Making a `Reply` of a mail: what it says, what it cites, and whether its sender is genuine."""

from dataclasses import replace

from gateway.core.errors import ConfigError
from gateway.core.jsontext import Json
from gateway.core.reply import Reply
from gateway.core.run import Run
from gateway.core.settings import Settings
from gateway.core.verdict import Authentication, Reading, Verdict
from gateway.flow import match
from gateway.flow.context import Context
from gateway.mail.headers import OWN_MARK, Headers
from gateway.mail.ports import Incoming
from gateway.replies import Vocabulary, load_vocabulary, read_reply
from gateway.senders import Trust, authenticate
from gateway.store.folder import RunFolder


def vocabulary_of(settings: Settings) -> Vocabulary:
    try:
        return load_vocabulary(settings.vocabulary)
    except (OSError, ValueError) as error:
        raise ConfigError(f"Cannot use `vocabulary`: {error}") from None


def examine(context: Context, folder: RunFolder, run: Run, mail: Incoming, headers: Headers) -> tuple[Reply, Json]:
    """The reply, and any DKIM keys that were fetched to judge it. Raises DnsUnavailable."""
    settings, keys = context.settings.mailbox, Json()

    def lookup(name: str) -> str | None:
        if (key := context.key_lookup(name)) is not None:
            keys[name] = key
        return key

    citation = match.cite(run, headers, mail.raw)
    if run.terms.policy.person(headers.sender):
        trust = Trust(
            authserv_id=settings.authserv_id,
            provider=settings.provider,
            exchange_internal=settings.trust_exchange_internal,
            own_address=settings.address,
            required=not settings.accept_unauthenticated,
        )
        genuine = authenticate(mail.raw, headers.sender, trust, lookup, labels=mail.labels, tied_by=citation.tied_by)
    else:  # A stranger does not get to make us wait on their DNS.
        genuine = Authentication(False, "none", "Only an approver's mail is authenticated.")

    reading = _read(context, folder, run, mail, headers.sender)
    copied = settings.address in headers.addresses("cc")
    addressed = settings.address in headers.addresses("to")
    if copied and not addressed and reading.verdict is Verdict.APPROVE:
        reading = replace(reading, verdict=Verdict.UNCLEAR, reason="only_copied")  # That "ok" was for someone else.
    reply = Reply(
        channel="mail",
        message_id=headers.message_id,
        sender=headers.sender,
        arrived_at=mail.arrived_at,
        written_at=headers.date,
        citation=citation,
        reading=reading,
        authentication=genuine,
        addressed=addressed or copied,
        ours=OWN_MARK in headers or headers.message_id in run.message_ids,
        signed="dkim-signature" in headers,
    )
    return reply, keys


def _read(context: Context, folder: RunFolder, run: Run, mail: Incoming, sender: str) -> Reading:
    sent = [folder.content(notice.file) or b"" for notice in run.notices.values() if notice.file]
    own = (event.data for event in run.of_type("reply_accepted"))
    earlier = [
        folder.content(said["file"]) or b"" for said in own if (said["sender"], said["channel"]) == (sender, "mail")
    ]
    reading = read_reply(mail.raw, sent, vocabulary_of(context.settings), earlier)
    if mail.cut_short and reading.verdict in (Verdict.APPROVE, Verdict.CHANGES):
        return replace(reading, verdict=Verdict.UNCLEAR, reason="too_large")  # The rest might take it back.
    return reading
