"""Two views of text: words, to understand it, and keys, to recognise our own however a client has reflowed it."""

import re
import unicodedata
from dataclasses import dataclass, field
from functools import lru_cache

PAUSE = ","
"""The word that stands for any punctuation between clauses. No phrase reaches across it."""

Words = tuple[str, ...]

# Zero-width and direction marks, soft hyphens, emoji variation selectors and skin tones, and Apple's image placeholder.
_INVISIBLE = re.compile("[\u00ad\u034f\u200b-\u200f\u202a-\u202c\u2060\ufe0e\ufe0f\ufeff\ufffc\U0001f3fb-\U0001f3ff]")
_APOSTROPHE = re.compile("['`´‘’ʼ]")
# A last accent is kept, for it can be the whole meaning: "sí" (yes) and "si" (if), "envié" (I sent) and "envie",
# "autorizó" (someone authorised) and "autorizo".
_ACUTE = {"e": "é", "i": "í", "o": "ó"}
_FINAL_ACCENT = re.compile("([eio])[\u0300\u0301](?![a-z])")
_ACCENT = re.compile("[\u0300-\u0333]")  # Stops short of the overlays, which strike a letter out.
_DRAWN_OUT = re.compile(r"(?<=[a-z])([a-z])\1{2,}")  # "Siii", "daleee".
_NON_ASCII = re.compile(r"[^\x00-\x7f]{1,8}")
_TOKEN = re.compile(
    r"""(?P<word> [+-]1(?!\w) | [^\W_]+(?:_[^\W_]+)* | \.\.\. | :-?[(/|] | \[\ ?\] )
      | (?P<space> (?<=\w)[-.](?=\w) | [\s"“”„«»*_]+ )
      | (?P<pause> [.,;:!¡()\[\]/|·•–—-] )
      | (?P<symbol> . )""",
    re.VERBOSE,
)
_NOT_KEY = re.compile(r"[^\w?%$€£¥.,⌛⏳⏸⏹\u2600-\u27bf\U0001f000-\U0001faff]+|_+|(?<!\d)[.,]|[.,](?!\d)")


def visible(text: str) -> str:
    return text if text.isascii() else _INVISIBLE.sub("", text)


def fold(text: str) -> str:
    """Lower case, without apostrophes or accents, so that "J’approuve" and "japprouve" are one word."""
    text = _APOSTROPHE.sub("", text)
    if text.isascii():
        return text.lower()
    text = _decompose(text)
    return _ACCENT.sub("", _FINAL_ACCENT.sub(lambda found: _ACUTE[found[1]], text))


@lru_cache(maxsize=1024)
def words(text: str) -> Words:
    """Split text into folded words. Every symbol that is not mere punctuation is a word too, and must be known."""
    found: list[str] = []
    for token in _TOKEN.finditer(_DRAWN_OUT.sub(r"\1", fold(text))):
        if token.lastgroup == "pause":
            if found and found[-1] != PAUSE:
                found.append(PAUSE)
        elif token.lastgroup != "space":
            found.append(token[0])
    return tuple(found[:-1] if found and found[-1] == PAUSE else found)


def key(text: str) -> str:
    """What survives any client's quoting: letters, numbers and the marks that carry meaning, with no spaces."""
    return _NOT_KEY.sub("", text.lower() if text.isascii() else _decompose(text))


def _decompose(text: str) -> str:
    # A few characters at a time, because normalising a long run of combining marks takes quadratic time.
    return _NON_ASCII.sub(lambda found: unicodedata.normalize("NFKD", found[0]), visible(text)).casefold()


_line_key = lru_cache(maxsize=4096)(key)  # Most lines come twice, as text and as HTML, and most are in every mail.


@dataclass(slots=True)
class Line:
    """A line as its reader sees it."""

    text: str
    marked: bool = False
    """Shown as a quotation, by ">" or a blockquote."""
    hidden: bool = False
    """Some of it is styled so as not to be seen."""
    struck: str = ""
    """The part of it that is struck out."""
    links: tuple[tuple[str, str], ...] = ()
    """The label and the target of each link in it."""
    key: str = field(init=False)

    def __post_init__(self) -> None:
        self.key = _line_key(self.text) if len(self.text) < 500 else key(self.text)
