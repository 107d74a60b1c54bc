"""From a payload to the mail that is frozen. Everything that could change what it says happens here, once."""

import re
from collections.abc import Iterable
from urllib.parse import unquote

from gateway.core import duplicates, jsontext, tokens
from gateway.core.errors import ProposalError
from gateway.core.jsontext import Json
from gateway.core.outgoing import Caveat, Outgoing, Party
from gateway.core.proposal import Files
from gateway.core.settings import Settings
from gateway.core.text import one_line
from gateway.executors.send_email import markdown
from gateway.executors.send_email.appearance import Appearance, read
from gateway.executors.send_email.findings import findings_in
from gateway.executors.send_email.payload import Payload
from gateway.executors.send_email.sanitise import sanitise
from gateway.letters.envelope import name_of
from gateway.store.rows import Mark
from gateway.store.runs import Store


def compose(fields: Json, files: Files, settings: Settings, store: Store) -> Outgoing:
    def named(party: Party) -> Party:
        return party if party.name else Party(address=party.address, name=name_of(settings, party.address))

    payload, mailbox = Payload.read(fields), settings.mailbox
    html, appearance, findings = _render(payload, mailbox.address)
    to, cc, bcc = (tuple(map(named, field)) for field in _each_once(payload.to, payload.cc, payload.bcc))
    mail = Outgoing(
        sender=named(Party(address=mailbox.address, name=one_line(mailbox.name or ""))),
        to=to,
        cc=cc,
        bcc=bcc,
        subject=payload.subject,
        references=_thread(payload, store),
        in_reply_to=payload.in_reply_to,
        text=appearance.text,
        html=html,
        body_sha256=_body_digest(appearance, files),
        findings=tuple(findings),
    )
    # Rendered too: entities, tags and percent signs can each spell a token that the payload does not show.
    written = [jsontext.dump(fields).decode(), unquote(mail.model_dump_json()), *appearance.hidden, *files]
    _refuse_tokens([*written, *(content.decode("latin-1") for content in files.values())])
    return mail


def _render(payload: Payload, gateway: str) -> tuple[str | None, Appearance, list[Caveat]]:
    if payload.text is not None:
        text = re.sub(r"\r\n?", "\n", payload.text)
        return None, Appearance(text=text, words=text), []
    source = payload.html if payload.html is not None else markdown.to_html(payload.markdown or "")
    html, removed = sanitise(source, gateway)
    appearance = read(html)  # The text part comes from the HTML, so the two cannot say different things.
    return html, appearance, findings_in(appearance, removed)


def _each_once(*fields: tuple[Party, ...]) -> list[tuple[Party, ...]]:
    """Someone who is named twice stays in the first place, and gets one copy."""
    first: dict[str, Party] = {}
    for party in (party for field in fields for party in field):
        first.setdefault(duplicates.mailbox_of(party.address), party)
    return [tuple(party for party in field if first[duplicates.mailbox_of(party.address)] is party) for field in fields]


def _thread(payload: Payload, store: Store) -> tuple[str, ...]:
    """RFC 5322 section 3.6.4: References ends with the mail that is answered."""
    parent = [payload.in_reply_to] if payload.in_reply_to else []
    thread = [id for id in dict.fromkeys(payload.references) if id not in parent] + parent
    # An answer to such a mail would cite our request, and so could be read as a verdict on it.
    if any(store.find(Mark.MESSAGE, id) for id in thread):
        raise ProposalError("A mail cannot continue the thread of a request. Remove `in_reply_to` and `references`.")
    return tuple(thread)


def _body_digest(appearance: Appearance, files: Files) -> str:
    """The words are the body. Only a mail that has none is known by its attachments, images and links."""
    if duplicates.wording(appearance.words):
        return duplicates.body_digest(appearance.words)
    content = {*map(jsontext.sha256, files.values()), *appearance.images, *(link.target for link in appearance.links)}
    if not content:
        raise ProposalError("The mail has no visible words and no attachment. Give it a body.")
    return jsontext.digest(sorted(content))


def _refuse_tokens(texts: Iterable[str]) -> None:
    if any(tokens.PATTERN.search(text) for text in texts):
        raise ProposalError("The mail carries what looks like a reply token (approve_…). Remove it.")
