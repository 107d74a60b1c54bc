"""Answering or passing on a mail that the person forwarded. No model copies its addresses, thread or words."""

import re
from dataclasses import dataclass, field

from gateway.core.asks import Forwarded
from gateway.core.jsontext import Json
from gateway.core.text import one_line
from gateway.letters.envelope import header_text
from gateway.letters.wording import Wording

_QUOTED_CHARS = 10_000  # Under a reply. A mail that is passed on goes whole.
_SUBJECT_CHARS = 280
_MARKUP = re.compile(r"[\\`*_\[\]<>&|~]|^[#+=-]|(?<=\d)[.)](?= )")
_USABLE_ID = re.compile(r"<(?!.*=\?)[!-;=?-~]{1,250}@[!-;=?-~]{1,250}>")


@dataclass(frozen=True)
class Frame:
    """What a draft takes from another mail."""

    to: list[str] = field(default_factory=list)
    cc: list[str] = field(default_factory=list)
    subject: str = ""
    quote: str = ""  # To follow the body.
    thread: Json = field(default_factory=dict)  # Keys of the payload.
    files: list[str] = field(default_factory=list)


def frame(say: Wording, mail: Forwarded, use: str, own: set[str], *, as_markdown: bool) -> Frame:
    """The frame for a reply, reply_all or forward of `mail`. `own` are the person's and the gateway's addresses."""
    subject = header_text(mail.subject, _SUBJECT_CHARS)
    if use == "forward":
        fields = {"from": mail.author, "date": mail.date, "subject": mail.subject, "to": ", ".join(mail.to)}
        head = [say("quote.forwarded"), *(say(f"quote.{name}", value=value) for name, value in fields.items() if value)]
        quote = _quote(head, mail.text, as_markdown)
        return Frame(subject=f"Fwd: {subject}".strip(), quote=quote, files=mail.files)
    # A mail of one's own is answered to those who got it.
    to = _without(mail.reply_to, own) or (_without(mail.to, own) if mail.reply_to else [])
    text = mail.text if len(mail.text) <= _QUOTED_CHARS else f"{mail.text[:_QUOTED_CHARS]}\n[…]"
    wrote = say("quote.wrote" if mail.date else "quote.wrote_undated", date=mail.date, author=mail.author)
    ids = [id for id in mail.thread if _USABLE_ID.fullmatch(id)]
    return Frame(
        to=to,
        cc=_without(mail.to + mail.cc, own | set(to)) if use == "reply_all" else [],
        subject=subject if re.match("re:", subject, re.IGNORECASE) else f"Re: {subject}".strip(),
        quote=_quote([wrote] if mail.author else [], text, as_markdown),
        thread={"in_reply_to": ids[-1], "references": ids} if ids else {},
    )


def carried_over(payload: Json, quote: str) -> Frame:
    """The frame for a new version of a draft, which stays in the draft's thread and keeps its quote."""
    thread: Json = {key: payload[key] for key in ("in_reply_to", "references") if key in payload}
    return Frame(
        quote=quote if str(payload.get("markdown") or payload.get("text")).endswith(quote) else "", thread=thread
    )


def _without(addresses: list[str], others: set[str]) -> list[str]:
    return [address for address in dict.fromkeys(addresses) if address not in others]


def _quote(head: list[str], text: str, as_markdown: bool) -> str:
    def literal(line: str) -> str:
        return _MARKUP.sub(r"\\\g<0>", line) if as_markdown else line

    quoted = (f"> {literal(line)}".rstrip() for line in text.splitlines())
    return "\n\n" + "\n".join([*(literal(one_line(line)) for line in head), *quoted])
