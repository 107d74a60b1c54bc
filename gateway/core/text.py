"""Text from outside: decoding it as people save it, and showing it without letting it play tricks."""

import json
import re
import unicodedata

# The flags of England, Scotland and Wales are the only emoji that are spelt with tag characters.
_FLAGS = ("\U0001f3f4" + "".join(chr(0xE0000 + ord(c)) for c in f"gb{land}\x7f") for land in ("eng", "sct", "wls"))
_NOT_PLAIN = re.compile("|".join(_FLAGS) + r"|\r(?!\n)|[^\r\n\t\x20-\x7e]")
_HIDING_CATEGORIES = frozenset({"Cc", "Cf", "Cs", "Co", "Zl", "Zp"})
# Letters and marks by category, yet they draw nothing: fillers, the grapheme joiner and variation selectors.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\uffa0\ufe00-\ufe0f\U000e0000-\U000e0fff]")
# Emoji that Unicode files under letters, punctuation or mathematics, or that are newer than this Python.
_EMOJI = re.compile("[\u203c\u2049\u2139\u2194\u25fb-\u25fe\u2934\u2935\u3030\u303d\U0001f300-\U0001faff]")
_JOINING = re.compile("[\u0620-\u06d3\u0900-\u0dff]")  # Persian and the scripts of India spell words with joiners.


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
    """Spell out, as <U+202E>, each character that hides or reorders text. Those that spell a word or an emoji stay."""

    def show(match: re.Match[str]) -> str:
        char = match[0]
        hides = len(char) == 1 and (unicodedata.category(char) in _HIDING_CATEGORIES or _BLANK.match(char))
        return f"<U+{ord(char):04X}>" if hides and not _shapes(text, match.start()) else char

    return _NOT_PLAIN.sub(show, text)


def _shapes(text: str, at: int) -> bool:
    def pictorial(char: str) -> bool:
        return bool(_EMOJI.match(char) or (char > "\x7f" and unicodedata.category(char) in ("So", "Sk")))

    before, char, after = text[at - 1 : at], text[at], text[at + 1 : at + 2]
    if char in "\ufe0e\ufe0f":
        return pictorial(before) or after == "\u20e3"
    if char in "\u200c\u200d" and (_JOINING.match(before) or _JOINING.match(after)):
        return True
    if char == "\u200f":  # Beside a right-to-left letter, the right-to-left mark reorders nothing.
        return any(unicodedata.bidirectional(other) in ("R", "AL") and other.isalpha() for other in before + after)
    return char == "\u200d" and pictorial(after) and (pictorial(before) or before == "\ufe0f")


def one_line(text: str, limit: int | None = None) -> str:
    """The text as one visible line, safe for a header, a log line or a table cell."""
    line = visible(re.sub(r"[ \t\r\n]+", " ", text).strip())
    return line if limit is None or len(line) <= limit else line[: limit - 1].rstrip() + "…"
