"""Recognise what a client writes above a quote: "On ... wrote:", or a block of From, Sent, To and Subject.

A person can type into these lines too, so their shape is not enough: every word must be part of a date or a name.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from gateway.replies.mail import Sent
from gateway.replies.subject import read_subject
from gateway.replies.text import PAUSE, Line, fold, key, words
from gateway.replies.vocabulary import WARNINGS, Kind, Vocabulary

_MAX_LENGTH = 400
_MAX_FIELD = 4_000
_ADDRESS = re.compile(r"(?:mailto:)?[\w.+=%-]{1,64}@[\w.-]+")
_UNSPACED = (
    "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"  # Scripts in which each character is looked up alone.
)
_LETTER = rf"(?:[^\W_{_UNSPACED}]|[\u0900-\u097f])"
_WORD = re.compile(rf"[{_UNSPACED}]|{_LETTER}+(?:['’]{_LETTER}+)?|[?？¿\u2600-\u2fff\U0001f000-\U0010ffff]")
FIELD = re.compile(r"\*?([^\W\d][^:：*]{0,24}?)\s?\*?[:：]\*?\s*(.*)")
_NUMBER = re.compile(r"\d+(?:st|nd|rd|th|er|e|o|h\d*|[ap]m|t\d+|z|г|р|'\w\w)?")
_DIGIT = re.compile(r"\d")
_LABELS = frozenset({Kind.FROM_LABEL, Kind.DATE_LABEL, Kind.SUBJECT_LABEL, Kind.OTHER_LABEL})


@dataclass(frozen=True)
class Attributions:
    sent: Sequence[Sent]
    names: frozenset[str]
    vocabulary: Vocabulary

    def length(self, lines: Sequence[Line], at: int) -> int:
        """How many lines, from this one, introduce a quote."""
        line = lines[at]
        if not line.key or len(line.text) > _MAX_LENGTH or line.struck:
            return 0
        if self.is_rule(line, Kind.ORIGINAL_MESSAGE):
            return 1
        return self._header_block(lines, at) or self._wrote(lines, at)

    def is_rule(self, line: Line, kind: Kind) -> bool:
        return len(line.key) < 50 and kind in self.vocabulary.kinds(*words(line.text.strip("-‐—–_=<> ")))

    def _wrote(self, lines: Sequence[Line], at: int) -> int:
        text = lines[at].text.lstrip("-*_ ")
        first = next(iter(_WORD.findall(text[:30])), "")
        dated = self._kinds(first) & {Kind.ATTRIBUTION_WORDS, Kind.DATE_WORDS} and _DIGIT.search(text)
        if not (dated or self._opens(text) or fold(first) in self.names or first[:1].isdigit()):
            return 0
        for count in (1, 2, 3):
            if self._is_attribution(text):
                return count
            # Only a line that is plainly the first half of one is joined to the next.
            following = lines[at + count].text if at + count < len(lines) else ""
            if not (following and _DIGIT.search(text) and len(text) > 25) or (
                self._opens(following) and _DIGIT.search(following)
            ):
                break
            text = f"{text} {following[:_MAX_LENGTH]}"
        return 0

    def _kinds(self, written: str = "") -> frozenset[str]:
        return self.vocabulary.kinds(*words(written))

    def _opens(self, text: str) -> bool:
        return self.vocabulary.starts(words(text[:30]), Kind.ATTRIBUTION_START)

    def _is_attribution(self, text: str) -> bool:
        if not text.endswith((":", "：", "--")) and Kind.WROTE not in self._kinds(*_WORD.findall(text)[-1:]):
            return False
        dated, addressed = bool(_DIGIT.search(text)), "@" in text
        kinds = self._plain(text)
        if kinds is None:
            return False
        named = not self.names.isdisjoint(map(fold, _WORD.findall(text)))
        return (dated and addressed) or (Kind.WROTE in kinds and (dated or addressed or named))

    def _plain(self, text: str) -> set[str] | None:
        """The kinds of the words, if all are those of dates, names, addresses and "wrote"."""
        kinds: set[str] = set()
        for written in _WORD.findall(_ADDRESS.sub(" ", text)):
            word = fold(written)
            if word in self.names or _NUMBER.fullmatch(word):
                continue
            kinds |= (mine := self._kinds(written))
            if not mine & {Kind.DATE_WORDS, Kind.ATTRIBUTION_WORDS, Kind.WROTE} and (
                mine & WARNINGS or not written[0].isupper()
            ):
                return None
        # "No dia" opens a Portuguese attribution; anywhere else "no" is no.
        said = [word for word in words(text) if word != PAUSE]
        if any(word == "no" and after != "dia" for word, after in zip(said, [*said[1:], ""], strict=False)):
            return kinds if "no" in self.names else None
        return kinds

    def without_subject(self, lines: Sequence[Line]) -> list[Line]:
        """Cut "Label: our subject" to the label, so that a header block in an unknown language can be remembered."""
        result = list(lines)
        for number, line in enumerate(lines):
            if (found := FIELD.fullmatch(line.text)) and found[2].startswith("["):
                count = self._subject(found[2], lines[number + 1 : number + 12])
                result[number : number + count] = [Line(f"{found[1]}:", line.marked), *[Line("")] * count][:count]
        return result

    def _header_block(self, lines: Sequence[Line], at: int) -> int:
        seen: dict[object, frozenset[str]] = {}
        end = number = at
        while number < len(lines) and len(lines[number].text) < _MAX_FIELD:
            found = FIELD.fullmatch(lines[number].text)
            kinds = self.vocabulary.kinds(*words(found[1])) & _LABELS if found else frozenset()
            if not (found and kinds):
                break
            # A second date or sender, or a "Cc:" on top, was typed. And our own text may open with "To:".
            name = found[1] if kinds == {Kind.OTHER_LABEL} else kinds
            if (
                name in seen
                or (not seen and name != kinds)
                or (len(seen) > 3 and self.is_ours(lines[number], _MAX_FIELD))
            ):
                break
            measure = self._subject if Kind.SUBJECT_LABEL in kinds else self._value
            if not (count := measure(found[2], lines[number + 1 : number + 12])):
                break
            seen[name] = kinds
            end = number + count
            number = end + (end < len(lines) and not lines[end].text)  # Some clients double every line break.
        return end - at if len(seen) > 1 and any(Kind.FROM_LABEL in kinds for kinds in seen.values()) else 0

    def is_ours(self, line: Line, within: int | None = None) -> bool:
        return any(line.key in stream[:within] for mail in self.sent for stream in mail.streams)

    def _value(self, value: str, following: Sequence[Line]) -> int:
        count = 1
        for line in following:
            if not (line.text.startswith(("<", "[mailto:")) or (value.endswith((";", ",", "<")) and "@" in line.text)):
                break
            value, count = f"{value} {line.text[:_MAX_LENGTH]}", count + 1
        return 0 if self._plain(value) is None else count

    def _subject(self, value: str, following: Sequence[Line]) -> int:
        """The number of lines that hold our subject, wrapped or not, and nothing more."""
        shown = key(value)
        for subject in dict.fromkeys(subject for mail in self.sent for subject in mail.subjects):
            whole, text, count = key(subject), value, 1
            start = shown.find(whole[:6])
            rest = whole[len(shown) - start :] if start >= 0 else whole
            for line in following:
                if not (line.key and rest.startswith(line.key)):
                    break
                glue = "" if "approve_" in text and " " not in text.rpartition("approve_")[2] else " "
                glue = " " if re.match(r"[0-9a-f]{8,}\]", line.text) else glue
                rest, text, count = rest[len(line.key) :], text + glue + line.text, count + 1
            if key(text) == whole or not read_subject(text, [subject], self.vocabulary).added:
                return count
        return 0
