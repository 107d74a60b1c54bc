"""From a payload to the mail that is frozen. Everything that could change what it says happens here, once."""

import re
import unicodedata
from collections.abc import Iterable
from urllib.parse import unquote, urlsplit

from gateway.core import duplicates, jsontext, tokens
from gateway.core.duplicates import wording
from gateway.core.errors import ProposalError
from gateway.core.jsontext import Json
from gateway.core.outgoing import Caveat, Outgoing, Party
from gateway.core.proposal import Files
from gateway.core.settings import Settings
from gateway.core.text import one_line
from gateway.executors.send_email.appearance import Appearance, Link, read
from gateway.executors.send_email.payload import Payload
from gateway.executors.send_email.sanitise import MOST_ATTRIBUTE_CHARS, sanitise
from gateway.letters.envelope import name_of
from gateway.mail.auth.domains import aligned
from gateway.store.index.runs_table import Mark
from gateway.store.runs import Store


def compose(fields: Json, files: Files, settings: Settings, store: Store) -> Outgoing:
    def named(party: Party) -> Party:
        return party if party.name else Party(address=party.address, name=name_of(settings, party.address))

    payload, mailbox = Payload.read(fields), settings.mailbox
    html, appearance, findings = _render(payload, mailbox.address)
    to, cc, bcc = (tuple(map(named, field)) for field in _each_once(payload.to, payload.cc, payload.bcc))
    mail = Outgoing(
        sender=named(Party(address=settings.writes_from, name=one_line(mailbox.name or ""))),
        to=to,
        cc=cc,
        bcc=bcc,
        subject=payload.subject,
        references=_thread(payload, store),
        in_reply_to=payload.in_reply_to,
        text=appearance.text,
        html=html,
        body_sha256=body_digest(appearance, files),
        findings=tuple(findings),
    )
    # Rendered too: entities, tags and percent signs can each spell a token that the payload does not show.
    written = [jsontext.dump(fields).decode(), unquote(mail.model_dump_json()), *appearance.hidden, *files]
    refuse_tokens([*written, *(content.decode("latin-1") for content in files.values())])
    return mail


def _render(payload: Payload, gateway: str) -> tuple[str | None, Appearance, list[Caveat]]:
    if payload.text is not None:
        text = re.sub(r"\r\n?", "\n", payload.text)
        return None, Appearance(text=text, words=text), []
    source = payload.html if payload.html is not None else to_html(payload.markdown or "")
    html, removed = sanitise(source, gateway)
    appearance = read(html)  # The text part comes from the HTML, so the two cannot say different things.
    return html, appearance, findings_in(appearance, removed)


def _each_once(*fields: tuple[Party, ...]) -> list[tuple[Party, ...]]:
    """The address fields without repeats. Someone who is named twice stays in the first place, and gets one copy."""
    first: dict[str, Party] = {}
    for party in (party for field in fields for party in field):
        first.setdefault(duplicates.mailbox_of(party.address), party)
    return [tuple(party for party in field if first[duplicates.mailbox_of(party.address)] is party) for field in fields]


def _thread(payload: Payload, store: Store) -> tuple[str, ...]:
    """The ids for References, which end with the mail that is answered (RFC 5322 section 3.6.4)."""
    parent = [payload.in_reply_to] if payload.in_reply_to else []
    thread = [id for id in dict.fromkeys(payload.references) if id not in parent] + parent
    refuse_thread(thread, store)
    return tuple(thread)


def refuse_thread(thread: Iterable[str], store: Store) -> None:
    """Refuse the thread of a request. An answer to such a mail would cite it, and could be read as a verdict."""
    if any(store.find(Mark.MESSAGE, id) for id in thread):
        raise ProposalError("A mail cannot continue the thread of a request. Remove `in_reply_to` and `references`.")


def body_digest(appearance: Appearance, files: Files) -> str:
    """The duplicate lock's hash of a mail: of its words or, if it has none, of its attachments, images and links."""
    if duplicates.wording(appearance.words):
        return duplicates.body_digest(appearance.words)
    content = {*map(jsontext.sha256, files.values()), *appearance.images, *(link.target for link in appearance.links)}
    if not content:
        raise ProposalError("The mail has no visible words and no attachment. Give it a body.")
    return jsontext.digest(sorted(content))


def refuse_tokens(texts: Iterable[str]) -> None:
    if any(tokens.PATTERN.search(text) for text in texts):
        raise ProposalError("The mail carries what looks like a reply token (approve_…). Remove it.")


# What to point out to the approver, because a look at the mail would not reveal it.


_SITE = re.compile(r"(?<![\w./-])(https?://)?((?:[\w-]{1,63}\.){1,10}[^\W\d_]{2,24})(?![\w@-])", re.IGNORECASE)
_ADDRESS = re.compile(r"(?<![\w.+-])[\w.+-]+@[\w.-]*\w")
# A label such as "report.pdf" names no site.
_FILE = re.compile(r".*\.(pdf|docx?|xlsx?|pptx?|od[tsp]|csv|txt|md|json|html?|png|jpe?g|gif|svg|mp[34]|zip|ics|js|py)")


def findings_in(appearance: Appearance, removed: list[str]) -> list[Caveat]:
    found = [Caveat(kind="hidden_text", text=text) for text in appearance.hidden if wording(text)]
    for link in filter(_misleads, appearance.links):
        found.append(Caveat(kind="misleading_link", text=link.label, target=_destination(link.target)))
    if hosts := dict.fromkeys(map(_destination, appearance.images)):
        found.append(Caveat(kind="remote_image", text=", ".join(hosts)))
    if removed:
        found.append(Caveat(kind="removed", text=", ".join(one_line(name, 60) for name in removed)))
    return list(dict.fromkeys(found))


def _misleads(link: Link) -> bool:
    label = "".join(c for c in unicodedata.normalize("NFKC", link.label) if unicodedata.category(c) != "Cf").lower()
    destination = _destination(link.target)
    if "@" in destination and (addresses := _ADDRESS.findall(label)):
        return any(address != destination for address in addresses)
    sites = [site for scheme, site in _SITE.findall(label) if scheme or not _FILE.fullmatch(site)]
    host = destination.rpartition("@")[2].removeprefix("www.")
    return any(site.removeprefix("www.") != host and not aligned(site.removeprefix("www."), host) for site in sites)


def _destination(link: str) -> str:
    """The host that a browser would go to, or the address that a mail would go to."""
    scheme, _, rest = link.partition(":")
    if scheme.lower() not in ("http", "https"):
        return unquote(rest.partition("?")[0]).lower()
    try:
        # WHATWG URL: a browser reads a backslash as a slash, so https://a.example\@b.example goes to a.example.
        host = unquote(urlsplit("//" + rest.replace("\\", "/").lstrip("/")).hostname or "")
    except ValueError:
        return link
    # In Punycode, so that a look-alike letter shows.
    return ".".join(part if part.isascii() else f"xn--{part.encode('punycode').decode()}" for part in host.split("."))


# Markdown as HTML, still to be sanitised. A short text can be very costly to render, so its cost is judged first.


_MARK = re.compile(r"[\n!#$%&*+\-:<=>@\[\\\]^_`{}~]")  # The parser stops at each of these to try its rules.
_MOST_MARKS = 20_000


def to_html(source: str) -> str:
    from markdown_it import MarkdownIt  # noqa: PLC0415 (library)

    source = re.sub(r"\r\n?", "\n", source)
    if len(_MARK.findall(source)) + _most_cells(source) > _MOST_MARKS:
        raise ProposalError(
            f"The mail's Markdown has more than {_MOST_MARKS} lines, marks and table cells. "
            "Attach a long document instead."
        )
    # In a mail a line break is meant as one, as in a signature.
    parser = MarkdownIt("commonmark", {"breaks": True}).enable(["table", "strikethrough"])
    blocks = parser.parse(source)
    # A link that is defined once is written out wherever it is used.
    values = (value for block in blocks for inline in block.children or () for value in inline.attrs.values())
    if sum(len(str(value)) for value in values) > MOST_ATTRIBUTE_CHARS:
        raise ProposalError("The mail's Markdown repeats a long link too often. Shorten the link.")
    html: str = parser.renderer.render(blocks, parser.options, {})
    return html.replace("<table>", '<table border="1" cellpadding="6" style="border-collapse:collapse">')


def _most_cells(source: str) -> int:
    """The most table cells that this Markdown could make. A blank line ends a table, and short rows are filled up."""
    passages = (passage.split("\n") for passage in source.split("\n\n"))
    return sum(len(lines) * max(line.count("|") for line in lines) for lines in passages)
