"""Account for every line that is left of one rendering of a reply, and reach its verdict."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import dropwhile

from gateway.core.verdict import Reading, Verdict
from gateway.replies.boilerplate import without_boilerplate
from gateway.replies.habits import is_button_word, is_habitual
from gateway.replies.mail import Sender
from gateway.replies.markings import without_markings
from gateway.replies.meaning import THANKS, is_harmless, read_words
from gateway.replies.quote import Block, Place, Remainder
from gateway.replies.signature import Signed, is_remark, split_signature
from gateway.replies.subject import REFERENCE
from gateway.replies.text import Line, words
from gateway.replies.vocabulary import Kind, Vocabulary


@dataclass
class Tally:
    sender: Sender
    vocabulary: Vocabulary
    earlier: Callable[[], Sequence[Signed]] = tuple
    """The person's earlier replies, which are parsed only if they are needed."""
    own: Signed = field(default_factory=Signed)
    """What the person added outside our text."""
    _edits: list[str] = field(default_factory=list)
    _foreign: list[Line] = field(default_factory=list)

    def add(self, block: Block) -> None:
        lines, suspects = without_boilerplate(block.lines, self.sender.names, self.vocabulary)
        if block.place in (Place.TYPED, Place.FOREIGN):
            lines, markings = without_markings(lines, self.sender, self.vocabulary)
            suspects += markings
        # A name written into our text is an edit like any other.
        signed = Signed(lines) if block.place is Place.INSIDE else split_signature(lines, self.sender, self.vocabulary)
        # A yes under the signature does no harm, but may be part of it, and so never counts.
        signed.strays = [line for line in signed.strays if not is_harmless(self._read([line]))]
        signed.suspects = suspects
        if block.place is Place.FOREIGN:
            self._foreign += [*signed.message, Line(""), *signed.strays, Line("")]
            self.own.suspects += suspects
            return
        if block.place is not Place.TYPED:
            note = self._read(signed.message)
            answers = block.place is Place.BETWEEN and is_harmless(note) and not self._offers_refusal(block.context)
            if note.words and not answers:
                self._edits.append(f"> {block.context}\n{note.words}")
                signed.message = []
            elif not self._covers_all(note, block.context):
                signed.message = []
        self.own.extend(signed)

    def settle(self, remainder: Remainder, subject: str) -> Reading:
        """The verdict on a remainder and on what was added to the subject."""
        for block in remainder.blocks:
            self.add(block)
        self._edits += [f"Struck out: {text}" for text in remainder.struck]
        # A yes in the subject may be a filter's or a voting button's, so it too is harmless and does not count.
        heading = [] if is_harmless(self._read([Line(subject)])) else [Line(subject), Line("")]
        loose = (line for line in self.own.strays if line not in self.own.embedded)
        remarks = list(dropwhile(lambda line: not is_remark(line, self.vocabulary), loose))
        typed = [*heading, *self.own.message, *remarks]
        reading = self._read(typed)
        unknown = "\n".join(line.text for line in [*self.own.strays, *self.own.suspects] if line not in remarks)

        if remainder.forward:
            return Reading(Verdict.UNCLEAR, "forward", reading.words)
        if any(line.hidden or line.struck for line in typed):
            return Reading(Verdict.UNCLEAR, "hidden_text", reading.words)
        if self._edits:
            return self._with_edits(reading)
        if (unknown or reading.verdict is not Verdict.APPROVE) and not heading and (button := self._button(reading)):
            reading, unknown = button, ""
        if reading.verdict is Verdict.CHANGES:
            return replace(reading, words=_paragraphs(reading.words, unknown))
        if not (is_harmless(reading) or reading.reason in THANKS):
            return reading
        if not is_harmless(foreign := self._read(self._foreign)):
            # An edit to the first or last line of our text has nothing of ours on one side.
            edited = foreign.verdict is Verdict.CHANGES and remainder.ours
            verdict, reason = (Verdict.CHANGES, "inline_edit") if edited else (Verdict.UNCLEAR, "unknown_quote")
            return Reading(verdict, reason, _paragraphs(reading.words, foreign.words))
        if remainder.relinked:  # By the person, or by a filter that we do not know: so it does not end the run.
            return Reading(Verdict.UNCLEAR, "quote_altered", _paragraphs(reading.words, *remainder.relinked))
        if unknown:
            return Reading(Verdict.UNCLEAR, "unknown_signature", _paragraphs(reading.words, unknown))
        excerpt = " ".join(line.text for line in remainder.excerpt)
        if remainder.deletion or (
            excerpt and (self._offers_refusal(excerpt) or not self._covers_all(reading, excerpt))
        ):
            return Reading(Verdict.UNCLEAR, "quote_altered", reading.words)
        return reading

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

    def _button(self, reading: Reading) -> Reading | None:
        """The button's word alone, if all that stands under it is a signature seen before."""
        if not self.earlier():
            return None
        first = next((line for line in self.own.message if line.text), Line(""))
        if is_button_word(first.text, self.vocabulary):
            button = Reading(Verdict.APPROVE, "yes_known_signature", first.text)
        elif reading.verdict is not Verdict.UNCLEAR or (button := self._read([first])).verdict is not Verdict.REJECT:
            return None
        return button if is_habitual(self.own, self.earlier(), self.sender, self.vocabulary) else None

    def _read(self, lines: Sequence[Line]) -> Reading:
        text = _paragraphs(*"\n".join(line.text for line in lines).split("\n\n"))
        if not text:
            return Reading(Verdict.UNCLEAR, "empty")
        reading = read_words(REFERENCE.sub(" ", text), self.vocabulary, self.sender.names)
        return Reading(reading.verdict, reading.reason, text)


def _paragraphs(*texts: str) -> str:
    return "\n\n".join(text.strip() for text in texts if text.strip())
