"""Text from outside: decoding it as people save it, and showing it without letting it play tricks."""

import json
import re
import unicodedata

_NOT_PLAIN = re.compile(r"\r(?!\n)|[^\r\n\t\x20-\x7e]")
_HIDING_CATEGORIES = frozenset({"Cc", "Cf", "Cs", "Co", "Zl", "Zp"})
# Letters and marks by category, yet they draw nothing: fillers, the grapheme joiner and variation selectors.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\uffa0\ufe00-\ufe0f\U000e0000-\U000e0fff]")


def decode(data: bytes) -> str:
    """UTF-8, or UTF-16 and UTF-32 as Windows tools write them. A legacy charset is refused, never guessed."""
    encoding = json.detect_encoding(data)
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        name = encoding.removesuffix("-sig").upper()
        raise ValueError(f"line {line} is not valid {name}; save the file as UTF-8") from None


def visible(text: str) -> str:
    """Spell out, as <U+202E>, each character that hides or reorders text. Emoji keep their joiners."""

    def show(match: re.Match[str]) -> str:
        char = match[0]
        hides = unicodedata.category(char) in _HIDING_CATEGORIES or _BLANK.match(char)
        return f"<U+{ord(char):04X}>" if hides and not _shapes_emoji(text, match.start()) else char

    return _NOT_PLAIN.sub(show, text)


def _shapes_emoji(text: str, at: int) -> bool:
    def pictorial(index: int) -> bool:
        return 0 <= index < len(text) and text[index] > "\u2000" and unicodedata.category(text[index]) in ("So", "Sk")

    if text[at] == "\ufe0f":
        return pictorial(at - 1) or text[at + 1 : at + 2] == "\u20e3"
    return text[at] == "\u200d" and pictorial(at + 1) and (pictorial(at - 1) or text[at - 1 : at] == "\ufe0f")


def one_line(text: str, limit: int | None = None) -> str:
    """Safe for a header, a log line or a table cell."""
    line = visible(re.sub(r"[ \t\r\n]+", " ", text).strip())
    return line if limit is None or len(line) <= limit else line[: limit - 1].rstrip() + "…"
