"""Account for every line that is left of one rendering of a reply, and reach its verdict.

Around a yes, a line that we cannot account for is not guessed at. It is noted in the memory, to be asked about.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from gateway.core.additions import Addition, Where
from gateway.core.verdict import Reading, Verdict
from gateway.replies.boilerplate import without_boilerplate
from gateway.replies.contact_lines import has_contact
from gateway.replies.mail import Sender
from gateway.replies.meaning import THANKS, is_harmless, opens_remark, read_words
from gateway.replies.memory import KnownAdditions
from gateway.replies.quote import Block, Position, Remainder
from gateway.replies.signature import split_signature
from gateway.replies.subject import REFERENCE
from gateway.replies.text import Line, Words, words
from gateway.replies.vocabulary import Kind, Vocabulary

_REMARK = 200  # Characters. Disclaimers are longer.
_WRAPPED = 50  # A line of this length may run on into the next.


@dataclass
class Tally:
    sender: Sender
    vocabulary: Vocabulary
    memory: KnownAdditions
    job: Words
    _seen: list[Line] = field(default_factory=list)
    _message: list[Line] = field(default_factory=list)
    _strays: list[Line] = field(default_factory=list)  # In or under a signature, and no part of a visiting card.
    _suspects: list[Line] = field(default_factory=list)  # Like a banner or a disclaimer, but not quite.
    _foreign: list[Line] = field(default_factory=list)
    _edits: list[str] = field(default_factory=list)
    _readings: dict[str, Reading] = field(default_factory=dict, init=False)  # Several rules ask about the same lines.

    def verdict_on(self, remainder: Remainder, subject: str) -> Reading:
        """The verdict on a remainder and on what was added to the subject."""
        for block in remainder.blocks:
            self._add(block)
        self._edits += [f"Struck out: {text}" for text in remainder.struck]
        # A yes in the subject may be a filter's or a voting button's, so it is harmless and does not count.
        if is_harmless(self._read([Line(subject)])) or self.memory.knows(subject, Where.SUBJECT):
            subject = ""
        above, typed, below = self._around_yes()
        reading = self._read(typed)
        if reading.reason == "mixed" and len(reading.words) > _REMARK and self._read(typed[:1]).reason == "no":
            reading = replace(reading, verdict=Verdict.REJECT, reason="no")  # Its "if" is a disclaimer's.
        if subject and reading.verdict is not Verdict.APPROVE:
            reading, subject = self._read([Line(subject), Line(""), *typed]), ""
        everything = _paragraphs(subject, _text(above), reading.words, _text(below), _text(self._strays))

        if remainder.forward:
            return Reading(Verdict.UNCLEAR, "forward", reading.words)
        if any(line.hidden or line.struck for line in typed):
            return Reading(Verdict.UNCLEAR, "hidden_text", reading.words)
        if self._edits:
            return self._with_edits(replace(reading, words=everything))
        unknown = [Addition(Where.SUBJECT, subject)] if subject else []
        unknown += self._additions([*above, *below, *self._strays, *self._suspects], Where.ABOVE, typed)
        foreign = self._read(self._foreign)
        if remainder.whole and not is_harmless(foreign):
            unknown += self._additions(self._foreign, Where.QUOTE, [])
        self.memory.unknown = unknown or self.memory.unknown
        if not (is_harmless(reading) or reading.reason in THANKS):
            return replace(reading, words=everything)
        if not is_harmless(foreign):
            # An edit to the first or last line of our text has nothing of ours on one side.
            edited = foreign.verdict is Verdict.CHANGES and remainder.ours and not remainder.whole
            verdict, reason = (Verdict.CHANGES, "inline_edit") if edited else (Verdict.UNCLEAR, "unknown_quote")
            return Reading(verdict, reason, _paragraphs(everything, foreign.words))
        if unknown:
            return Reading(Verdict.UNCLEAR, "unknown_signature", _paragraphs(everything, _text(self._suspects)))
        excerpt = _text(remainder.excerpt)
        picked = excerpt and (self._offers_refusal(excerpt) or not self._covers_all(reading, excerpt))
        # A link may have been changed by a filter that we do not know, so that does not end the run.
        if picked or remainder.deletion or remainder.relinked:
            return Reading(Verdict.UNCLEAR, "quote_altered", _paragraphs(reading.words, *remainder.relinked))
        return reading

    def _add(self, block: Block) -> None:
        lines = self._without_known(block)
        self._seen += [*lines, Line("")]
        is_known = lines != block.lines
        lines, suspects = without_boilerplate(lines, self.sender.names, self.vocabulary)
        was_seen = partial(self.memory.has_seen, relies=is_known)
        message, strays, card = split_signature(lines, self.sender, self.vocabulary, strict=is_known, was_seen=was_seen)
        if block.place is Position.TYPED:
            self.memory.note_signature(card, strays)
        if block.place is Position.INSIDE:  # A name written into our text is an edit like any other.
            message, strays = lines, []
        # A yes under the signature does no harm, but may be part of it, and so never counts.
        strays = [line for line in strays if not is_harmless(self._read([line]))]
        if block.place is Position.FOREIGN:
            self._foreign += [*message, Line(""), *strays, Line(""), *suspects]
            return
        if block.place is not Position.TYPED:
            note = self._read([*message, *strays, *suspects])
            answers = block.place is Position.BETWEEN and is_harmless(note) and not self._offers_refusal(block.context)
            if note.words and not answers and self._read(message).words:
                self._edits.append(f"> {block.context}\n{note.words}")
                return
            message = message if self._covers_all(note, block.context) else []
        self._message += [*message, Line("")]
        self._strays += strays
        self._suspects += suspects

    def _without_known(self, block: Block) -> list[Line]:
        lines, subtract = block.lines, self.memory.subtract
        if block.place is Position.FOREIGN:
            return subtract(lines, Where.QUOTE)
        if block.place is Position.INSIDE:
            return lines
        if (yes := self._first_yes(lines)) is None:
            return subtract(subtract(lines, Where.BELOW), Where.ABOVE)
        return [*subtract(lines[:yes], Where.ABOVE), *subtract(lines[yes:], Where.BELOW)]

    def _first_yes(self, lines: Sequence[Line]) -> int | None:
        return next((number for number, line in enumerate(lines[:40]) if self._is_yes([line])), None)

    def _is_yes(self, lines: Sequence[Line]) -> bool:
        return self._read(lines).verdict is Verdict.APPROVE

    def _around_yes(self) -> tuple[list[Line], list[Line], list[Line]]:
        """The message as a yes and what stands unexplained above and below it; or whole, if it is to be read so."""
        lines = self._message
        if (start := self._first_yes(lines)) is None or is_harmless(whole := self._read(lines)):
            return [], lines, []
        end = next(end for end in range(start + 12, start, -1) if self._is_yes(lines[start:end]))
        # A signature's own "Go for it" must be remembered with it, or it could pass for a yes one day.
        if any(line.text for line in lines[end : end + 1]):
            end = next((n for n in range(end - 1, start, -1) if not lines[n].text), end)
        above = [] if is_harmless(self._read(lines[:start])) else lines[:start]
        below = [line for line in lines[end:] if self._is_unexplained(line)]
        # A sentence that the client wrapped is read whole.
        seams = [lines[n - 1 : n + 1] for n in (start, end) if 0 < n < len(lines)]
        runs_on = any(a.text and b.text[:1].islower() and not has_contact(b.text) for a, b in seams)
        text = _text(below)
        is_remark = len(text) < _REMARK and not has_contact(text) and opens_remark(words(text), self.vocabulary)
        is_meant = runs_on or is_remark or self._read(above).reason == "no"
        if is_meant and whole.verdict is not Verdict.UNCLEAR:
            return [], lines, []
        return (above, lines[start:end], below) if above or below else ([], lines, [])

    def _is_unexplained(self, line: Line) -> bool:
        if Kind.APPROVE_BUTTON in self.vocabulary.kinds(*words(line.text)):
            return False
        return self._read([line]).reason not in ("empty", "only_courtesy")

    def _additions(self, lines: Sequence[Line], where: Where, typed: Sequence[Line]) -> Iterator[Addition]:
        """The lines in their order, each with the rest of its paragraph if that may be wrapped otherwise next time."""
        wanted, barred, run = set(map(id, lines)), set(map(id, typed)), list[Line]()
        for line in self._seen:
            run += [line] if line.text and id(line) not in barred else []
            is_typed = bool(line.text) and id(line) in barred
            if is_typed or len(line.text) < _WRAPPED:
                if not wanted.isdisjoint(map(id, run)):
                    yield from (Addition(where, REFERENCE.sub("", other.text).strip()) for other in run)
                run, where = [], Where.BELOW if is_typed else where

    def _offers_refusal(self, ours: str) -> bool:
        """Whether these lines of ours speak of refusing and not of approving, so that a yes to them may be a no."""
        kinds = self.vocabulary.found(words(ours))
        return Kind.NO in kinds and Kind.APPROVE_BUTTON not in kinds

    def _covers_all(self, reading: Reading, ours: str) -> bool:
        """Whether an answer to these lines is about the whole plan. "Ok" under the title may be about the title."""
        if reading.verdict is not Verdict.APPROVE or Kind.APPROVE_BUTTON in self.vocabulary.found(words(ours)):
            return True
        matches = self.vocabulary.scan(words(reading.words))
        return any(Kind.APPROVE in match.kinds and Kind.YES not in match.kinds for match in matches)

    def _with_edits(self, reading: Reading) -> Reading:
        text = _paragraphs(reading.words, *self._edits)
        if reading.verdict is Verdict.REJECT:
            return replace(reading, words=text)
        notes = read_words(_paragraphs(*(edit.partition("\n")[2] for edit in self._edits)), self.vocabulary)
        if reading.verdict is not Verdict.CHANGES and notes.reason in ("question", "deferral"):
            return replace(notes, words=text)
        if reading.reason == "empty" and notes.verdict is Verdict.APPROVE:
            return Reading(Verdict.UNCLEAR, "quote_altered", text)
        if reading.reason == "empty" and notes.verdict is Verdict.REJECT and len(self._edits) == 1:
            return replace(notes, words=text)
        return Reading(Verdict.CHANGES, "inline_edit", text)

    def _read(self, lines: Sequence[Line]) -> Reading:
        if (text := _text(lines)) not in self._readings:
            reading = read_words(REFERENCE.sub(" ", text), self.vocabulary, self.sender.names, self.job)
            self._readings[text] = replace(reading, words=text)
        return self._readings[text]


def _text(lines: Sequence[Line]) -> str:
    return _paragraphs(*"\n".join(line.text for line in lines).split("\n\n"))


def _paragraphs(*texts: str) -> str:
    return "\n\n".join(text.strip() for text in texts if text.strip())
