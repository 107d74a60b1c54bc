"""From a message that another program wrote to the mail that is frozen. Nothing in it is changed, so the preview must
show all that its readers will see, and name what it cannot show.
"""

import re
from datetime import UTC, datetime
from email.utils import format_datetime
from html import unescape
from urllib.parse import unquote

from gateway.core import duplicates, eml, jsontext, limits, markup, whole_mail
from gateway.core.duplicates import wording
from gateway.core.errors import ProposalError
from gateway.core.headers import OWN_MARK, RECORD_MARK, Headers, decoded, message_ids
from gateway.core.outgoing import Caveat, Outgoing, Party, Whole
from gateway.core.proposal import Files, Proposal
from gateway.core.settings import Settings
from gateway.core.text import one_line
from gateway.core.whole_mail import FILE, Contents, parties
from gateway.executors.send_email.appearance import Appearance, read
from gateway.executors.send_email.compose import body_digest, findings_in, refuse_thread, refuse_tokens
from gateway.executors.send_email.sanitise import sanitise
from gateway.letters.envelope import new_message_id
from gateway.store.runs import Store

_MOST_HEADERS = 100
_ONCE = ("from", "sender", "reply-to", "to", "cc", "subject", "date", "message-id")
_PEOPLE = ("from", "reply-to", "to", "cc")
_WITHOUT_A_ROW = ("subject", "message-id", "in-reply-to", "references", "mime-version")  # Or with one of their own.
_FRAME = ("content-type", "content-transfer-encoding")
_ENCODED_WORD = re.compile(r"=\?[^?\s]+\?[bq]\?[^?]*\?=", re.IGNORECASE)
_NO_LOOK = {"class", "id", "name", "rel", "target", "lang", "role", "charset", "content", "http-equiv", "xmlns"}
_STOCK_PREAMBLE = re.compile(r"\s*This is a multi-?part message in MIME format\.?\s*", re.IGNORECASE)


def take_whole(proposal: Proposal, files: Files, settings: Settings, store: Store) -> tuple[Outgoing, str]:
    """The mail, and a hash of its message that is the same when the program builds that message again."""
    raw = files.get(FILE, b"")
    if len(files) != 1 or raw != whole_mail.without_bcc(whole_mail.tidy(raw)) or b"\0" in raw:
        raise ProposalError(f"A whole mail is one file, {FILE}, with CRLF line ends, no NUL and no Bcc header.")
    added = _lacking(raw, settings, proposal.not_before)
    settings.mailbox.refuse_oversized("The mail", len(added) + len(raw))
    headers = Headers(added.encode() + raw)
    _check_headers(headers, settings, store)
    envelope = _envelope(proposal, headers)
    parts = whole_mail.contents(added.encode() + raw)
    html, appearance, findings = _look(parts, settings.mailbox.address)
    named = {party.address: party for key in ("cc", "to") for party in parties(headers, key)}
    to, cc, bcc = (tuple(named.get(address, Party(address=address)) for address in each) for each in envelope)
    if unsent := named.keys() - {party.address for party in to + cc}:
        if api := settings.mailbox.sending_api:
            raise ProposalError(f"{api} would also send it to {min(unsent)}. Name only recipients in To and Cc.")
        findings.append(Caveat(kind="unsent", text=", ".join(sorted(unsent))))
    is_blank = not (wording(appearance.words) or parts.files or appearance.images or appearance.links)
    sizes = (f"{name} ({parts.kinds[name]}, {limits.in_words(len(data))})" for name, data in parts.files.items())
    mail = Outgoing(
        sender=parties(headers, "from")[0],
        to=to,
        cc=cc,
        bcc=bcc,
        subject=one_line(headers.text("subject")),
        references=tuple(id for _, id in reversed(headers.references)),
        in_reply_to=next(iter(message_ids(headers.get("in-reply-to"))), None),
        text=appearance.text,
        html=html,
        body_sha256=duplicates.body_digest(headers.subject) if is_blank else body_digest(appearance, parts.files),
        findings=tuple(findings),
        whole=Whole(
            added=added,
            reply_to=tuple(parties(headers, "reply-to")),
            headers=_further_headers(headers, added),
            files=tuple(sizes),
        ),
    )
    texts = [mail.model_dump_json(), *(decoded(value) for _, value in headers.fields), *eml.texts(raw, len(raw))]
    texts += [content.decode("latin-1") for content in (raw, *parts.files.values())]
    refuse_tokens([*texts, *(unquote(unescape(text)) for text in (texts[0], parts.text or "", parts.html or ""))])
    return mail, _essence(raw, parts)


def _lacking(raw: bytes, settings: Settings, not_before: str | None) -> str:
    """The header lines that a mail server would add. Here they come before the hash."""
    address, headers = settings.mailbox.address, Headers(raw)
    date = format_datetime(datetime.fromisoformat(not_before) if not_before else datetime.now(UTC))
    usual = {"From": address, "Date": date, "Message-ID": new_message_id(address)}
    return "".join(f"{name}: {value}\r\n" for name, value in usual.items() if name not in headers)


def _check_headers(headers: Headers, settings: Settings, store: Store) -> None:
    ours = settings.mailbox.addresses
    if headers.flaw or len(headers.fields) > _MOST_HEADERS:
        raise ProposalError(f"The mail's headers are {headers.flaw or f'more than {_MOST_HEADERS}'}.")
    for name, value in headers.fields:
        if name in _ONCE and len(headers.all(name)) > 1:
            raise ProposalError(f"The mail has two {name.title()} headers, and mail apps differ on which counts.")
        if name in (OWN_MARK.lower(), RECORD_MARK.lower()):
            raise ProposalError(f"The header {name.title()} is the gateway's own. Remove it.")
        if name in ("resent-to", "resent-cc", "resent-bcc") and (api := settings.mailbox.sending_api):
            raise ProposalError(f"{api} might also send it to those in {name.title()}. Remove that header.")
        if len(value) > eml.MAX_HEADER * (4 if name in ("to", "cc", "references") else 1):
            raise ProposalError(f"The mail's {one_line(name.title(), 60)} header is too long.")
        if _ENCODED_WORD.search(decoded(value)):
            raise ProposalError(f"The mail's {one_line(name.title(), 60)} header has encoded words that are malformed.")
    senders = parties(headers, "from")
    if len(senders) != 1 or not {party.address for party in senders + parties(headers, "sender")} <= ours:
        raise ProposalError(f"The mail must be From {' or '.join(sorted(ours))}, the gateway's own mailbox.")
    if not headers.message_id:
        raise ProposalError("The mail's Message-ID is not of the form <1234@example.com>. Mend it, or leave it out.")
    refuse_thread([id for name in _WITHOUT_A_ROW[1:4] for id in message_ids(" ".join(headers.all(name)))], store)
    # Where the mailbox is also a person's own, this would come back as a message that the person wrote.
    inboxes = {*ours, settings.assistant.ask_address} - settings.own_addresses
    if senders[0].address in settings.own_addresses and inboxes & (headers.addresses("to") | headers.addresses("cc")):
        raise ProposalError("The mail would pass for its owner's message to the gateway. Send it to another address.")


def _envelope(proposal: Proposal, headers: Headers) -> list[list[str]]:
    """The recipients in To, in Cc and in neither. The scope's rules judged the payload, so it must be true."""
    lists = [proposal.payload.get(key, []) for key in ("to", "cc", "bcc")]
    if not all(isinstance(each, list) and all(isinstance(one, str) for one in each) for each in lists):
        raise ProposalError("With `message`, each of `to`, `cc` and `bcc` is a list of addresses.")
    if proposal.payload != (true := whole_mail.payload_of(headers, [one for each in lists for one in each])):
        raise ProposalError(f"For this message, the payload must be {one_line(jsontext.dump(true).decode(), 500)}")
    return lists


def _further_headers(headers: Headers, added: str) -> tuple[str, ...]:
    """Each header that the preview's rows do not show whole. They leave out a group's name, and comments."""
    own = headers.fields[added.count("\n") :]
    return tuple(
        one_line(f"{name.title()}: {decoded(value)}")
        for name, value in own
        if name not in (*_WITHOUT_A_ROW, *_FRAME)
        and (name not in _PEOPLE or re.search(r"[:(]|^[^@]+$|>\s*[^\s,]", value))
    )


def _look(parts: Contents, gateway: str) -> tuple[str | None, Appearance, list[Caveat]]:
    """HTML that is safe to show, what it says, and all that the real mail has beyond it."""
    text, html, findings = parts.text or "", None, []
    if max(len(text), len(parts.html or "")) > limits.BODY_CHARS:
        raise ProposalError(f"The mail's body has more than {limits.BODY_CHARS} characters. Attach it instead.")
    appearance = Appearance(text=text, words=text)
    if parts.html is not None:
        html, removed = sanitise(parts.html, gateway)
        appearance = read(html)
        findings = findings_in(appearance, [])
        if unshown := _unshown(parts.html, html, removed):
            findings.append(Caveat(kind="unshown", text=", ".join(unshown)))
        if wording(text) not in ("", wording(appearance.words), wording(appearance.text)):
            name = "text-version.txt"
            while name in parts.files:
                name = f"gateway-{name}"
            findings.append(Caveat(kind="text_differs", text=name))
    if parts.inline:
        findings.append(Caveat(kind="inline", text=", ".join(parts.inline)))
    findings += [
        Caveat(kind="hidden_text", text=one_line(one, 1000))
        for one in parts.asides
        if not _STOCK_PREAMBLE.fullmatch(one)
    ]
    return html, appearance, findings


def _unshown(source: str, safe: str, removed: list[str]) -> list[str]:
    """The markup that the safe HTML lacks. Embedded pictures are pointed out by name instead."""

    def attributes(html: str) -> set[tuple[str | None, str]]:
        return {(node.tag, name) for node in markup.parse(html).css("*") for name in node.attributes}

    lost = {name for tag, name in attributes(source) - attributes(safe) if name not in _NO_LOOK}
    lost -= (
        {"src"} if "src=cid:" in removed and not re.search(r"""(?i)src\s*=\s*+["']?+(?!cid:|http)""", source) else set()
    )
    found = [*(one for one in removed if one != "src=cid:"), *(f"{name}=" for name in sorted(lost))]
    return [one_line(one, 60) for one in ["<!--[if]>"] * bool(re.search(r"(?i)<!(--)?\[if", source)) + found]


def _essence(raw: bytes, parts: Contents) -> str:
    """A hash of the message, less what a program makes up anew each time: its date, its id and its boundaries."""
    raw = whole_mail.without(raw, b"date:", b"message-id:")
    for number, boundary in enumerate(parts.boundaries):
        raw = re.sub(
            rb'(\n--|boundary=)"?%b"?' % re.escape(boundary.encode(errors="replace")), rb"\1[%d]" % number, raw
        )
    return jsontext.sha256(raw)
