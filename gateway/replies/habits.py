"""Learn a signature from a person's earlier reply, so that the button in the help mail works in spite of it.

What stands word for word at the end of two mails was very likely put there by a program. But a person can also repeat
a condition, so repetition only excuses lines that stand where a signature does and say nothing about the decision.
"""

from collections.abc import Sequence

from gateway.core.verdict import Verdict
from gateway.replies.contact_lines import has_contact, shape_of
from gateway.replies.mail import Sender
from gateway.replies.meaning import is_harmless, read_words
from gateway.replies.signature import Signed, is_full, is_motto, is_remark
from gateway.replies.text import Line, words
from gateway.replies.vocabulary import OBJECTIONS, WARNINGS, Kind, Vocabulary

_PERSONAL = frozenset({Kind.DEED, Kind.DEFERRAL})
_LONG_NOTICE = 300  # Characters. Nobody types as many twice.


def is_button_word(text: str, vocabulary: Vocabulary) -> bool:
    return Kind.APPROVE_BUTTON in vocabulary.kinds(*words(text))


def is_habitual(reply: Signed, earlier: Sequence[Signed], sender: Sender, vocabulary: Vocabulary) -> bool:
    """Whether all that is unaccounted for under the first line is what this person's client adds to every mail."""
    message = [line for line in reply.message if line.text][1:]
    while message and is_harmless(read_words(message[0].text, vocabulary, sender.names)):
        del message[0]
    ending = _keys([*message, *reply.signature])
    if not any(
        _keys([*other.message, *other.signature]).endswith(ending) and _keys(reply.suspects) in _keys(other.suspects)
        for other in earlier
    ):
        return False
    notice = " ".join(line.text for line in reply.suspects)
    if len(notice) < _LONG_NOTICE and _PERSONAL & vocabulary.found(words(notice)):
        return False
    return all(_is_nameless_signature(line, sender, vocabulary) for line in message) and all(
        _is_excusable(line, reply, vocabulary) for line in reply.strays
    )


def _is_excusable(line: Line, reply: Signed, vocabulary: Vocabulary) -> bool:
    """A full signature may say anything but "wait" or "do not send it". Under a first name, a line must be inert."""
    said = words(line.text)
    kinds = vocabulary.found(said)
    if any(vocabulary.starts(said, kind) for kind in (Kind.POSTSCRIPT, Kind.DEFERRAL)):
        return False
    if Kind.DEED in kinds and kinds & (OBJECTIONS | {Kind.DOUBT}) and not is_motto(line):
        return False
    if line in reply.embedded:
        return True
    if is_full(reply.signature[0].text) and not line.text[0].islower():
        return not is_remark(line, vocabulary) or read_words(line.text, vocabulary).verdict is Verdict.UNCLEAR
    return not is_remark(line, vocabulary) and _is_inert(line, vocabulary)


def _keys(lines: Sequence[Line]) -> str:
    return "".join(line.key for line in lines)


def _is_inert(line: Line, vocabulary: Vocabulary) -> bool:
    """Whether the line neither objects nor asks, or does so only as a motto or an advertisement does."""
    said = words(line.text)
    if is_motto(line):
        return True
    asks = "?" in said and not has_contact(line.text)
    return not asks and not vocabulary.found(said) & (OBJECTIONS | {Kind.TIME, Kind.YES_OR_IF})


def _is_nameless_signature(line: Line, sender: Sender, vocabulary: Vocabulary) -> bool:
    """With no name above it, a line must show by itself that it is not a sentence addressed to us."""
    said = words(line.text)
    shown = (
        is_motto(line)
        or has_contact(line.text)
        or shape_of(line.text, sender, vocabulary) is not None
        or vocabulary.starts(said, Kind.FOOTER)
        or not sender.company.isdisjoint(said[:1])
        or not (line.text[0].islower() or vocabulary.found(said) & WARNINGS)
    )
    if _PERSONAL & vocabulary.found(said):
        return False
    return shown and _is_inert(line, vocabulary) and not is_remark(line, vocabulary)
