"""What a person's own words mean.

A yes is proven: every word must belong to a phrase that is known to be harmless. The other verdicts are told apart by
cues, since a wrong guess among them runs nothing. After an opening yes a cue is not enough to end the run: it takes a
clear instruction or condition.
"""

import re
from collections.abc import Collection, Iterator, Sequence, Set
from itertools import groupby, takewhile

from gateway.core.verdict import Reading, Verdict
from gateway.replies.phrases import Match
from gateway.replies.text import PAUSE, Words, words
from gateway.replies.vocabulary import PLEASANTRY, WARNINGS, Kind, Vocabulary

THANKS = ("only_courtesy", "acknowledgement")
"""The reasons of a reply that is no yes, and surely no objection."""

_AGREEMENT = frozenset({Kind.APPROVE, Kind.YES, Kind.YES_OR_IF})
_HARMLESS = _AGREEMENT | PLEASANTRY | {Kind.ACKNOWLEDGEMENT, Kind.SMALL_TALK, Kind.REASSURANCE}
_GREETING = frozenset({Kind.COURTESY, Kind.SMALL_TALK})
_LEAD_IN = _HARMLESS | {Kind.REQUEST, Kind.CONDITION, Kind.POSTSCRIPT, Kind.TIME, Kind.LEAD_IN}
_OPENING = 24  # Words: room for a greeting and a preamble.
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n\n|(?=¿)")
_QUERY = re.compile(r"\?(?=\w{1,99}=)")  # The question mark in a link asks nothing.
_SMILE = re.compile(r"(?<!\S)(?:[:;]-?[)D]|A\+{1,2})(?!\w)")  # "A+" is a French goodbye and an English top mark.


def read_words(text: str, vocabulary: Vocabulary, names: Collection[str] = (), job: Words = ()) -> Reading:
    """Read text without quote or signature. `names` are the writer's, and `job` is the words of the plan's summary."""
    # A line break is no pause, for it may be the client's: "Si\nestá bien, mandalo" is a condition.
    # Folded, a company's stamp "Pública" would be the order "publicá".
    said = words(_SMILE.sub(",", text).replace("\n\n", " , ").replace("ública", "úblico"))
    names = {name for name in names if name in said and not vocabulary.kinds(name) & (WARNINGS | _AGREEMENT)}
    said = _without_preamble(said, names, vocabulary)
    verdict, reason = _harmless(said, names, vocabulary) or _otherwise(text, said, names, job, vocabulary)
    return Reading(verdict, reason, text)


def is_harmless(reading: Reading) -> bool:
    return reading.verdict is Verdict.APPROVE or reading.reason in ("empty", "only_courtesy")


def opens_remark(said: Words, vocabulary: Vocabulary) -> bool:
    """Whether the words open as no signature does: "but", "P.S.", "first change"."""
    if vocabulary.starts(said, Kind.PROVISO) or vocabulary.starts(said, Kind.POSTSCRIPT):
        return True
    leads_in = vocabulary.kinds(*said[:1]) & {Kind.CONDITION, Kind.TIME, Kind.DOUBT}
    return bool(leads_in) and vocabulary.starts(said[1:], Kind.EDIT)


def _without_preamble(said: Words, names: Collection[str], vocabulary: Vocabulary) -> Words:
    """Drop an opening "after review" that a finding follows. Before an order, or after a yes, it may be a condition."""
    for start, end, kinds in reversed(vocabulary.scan(said[:_OPENING])):
        if Kind.PREAMBLE not in kinds or vocabulary.cover(said[:start], _GREETING, names) is None:
            continue
        for skipped in range(3):
            joined = vocabulary.cover(said[end : end + skipped], {Kind.JOINER}) is not None
            if joined and vocabulary.starts(rest := said[end + skipped :], Kind.FINDING):
                return (*said[:start], PAUSE, *rest)
    return said


def _harmless(said: Words, names: Collection[str], vocabulary: Vocabulary) -> tuple[Verdict, str] | None:
    if not said:
        return Verdict.UNCLEAR, "empty"
    path = vocabulary.cover(said, _HARMLESS, names)
    if path is None or Kind.NOT_A_YES in vocabulary.found(said):
        return None
    if vocabulary.starts(tuple(word for word in said if word != PAUSE), Kind.NOT_A_YES):  # "Por favor, aprobar".
        return None
    if any(_is_unfinished(path, number) for number in range(len(path))):
        return None
    if _has_second_reading(said, path, vocabulary):
        return None
    kinds = {kind for match in path for kind in match.kinds}
    if Kind.APPROVE in kinds or (kinds & _AGREEMENT and Kind.ACKNOWLEDGEMENT not in kinds):
        return Verdict.APPROVE, "yes"
    # "Ok, received" says that the mail arrived.
    return Verdict.UNCLEAR, "acknowledgement" if Kind.ACKNOWLEDGEMENT in kinds else "only_courtesy"


def _is_unfinished(path: list[Match], number: int) -> bool:
    """Whether a phrase that is harmless alone takes another sense from its neighbours."""
    match, rest = path[number], path[number + 1 : number + 2]
    runs_on = bool(rest) and rest[0].start == match.end
    if Kind.REASSURANCE in match.kinds:
        return not any(other.kinds & _AGREEMENT for other in path[:number])
    if Kind.YES_OR_IF in match.kinds:
        if match.end - match.start > 1:  # "Si aprobado" is a yes, and "enviar si aprobado" a condition.
            return any(other.kinds & _AGREEMENT for other in path if other is not match)
        return runs_on and not rest[0].kinds & {Kind.CLOSING, Kind.YES_OR_IF}
    if Kind.APPROVE in match.kinds and runs_on and not rest[0].kinds & _HARMLESS:
        return True  # "Send Gabriel" names a recipient.
    return not rest and match.kinds & _HARMLESS == {Kind.JOINER}  # "Approve and": the mail left too soon.


def _has_second_reading(said: Words, path: list[Match], vocabulary: Vocabulary) -> bool:
    """Whether harmless phrases also spell a time, as "post this" and "morning" do, or end in a question."""
    starts = {match.start for match in path}
    for start, end, kinds in vocabulary.scan(said):
        if kinds & {Kind.TIME, Kind.DEFERRAL} and not starts.isdisjoint(range(start + 1, end)):
            return True
    # "Tudo bem?" greets before a yes, and asks anywhere else.
    return "?" in said[next((match.start for match in path if match.kinds & _AGREEMENT), 0) :]


def _otherwise(
    text: str, said: Words, names: Collection[str], job: Words, vocabulary: Vocabulary
) -> tuple[Verdict, str]:
    if vocabulary.starts(said, Kind.CHANGES_BUTTON):
        return Verdict.CHANGES, "changes_button"
    sentences = [words(sentence) for sentence in _SENTENCE_END.split(_QUERY.sub("/", text))]
    questions = {sentence for sentence in sentences if "?" in sentence or "¿" in sentence}
    stated = tuple(word for sentence in sentences if sentence not in questions for word in (*sentence, PAUSE))
    clauses = _clauses(stated)
    kinds = vocabulary.found(stated)
    decided = [_decision(clause, names, vocabulary) for clause in clauses]
    refuses, agrees = Verdict.REJECT in decided, Verdict.APPROVE in decided

    objects = any(vocabulary.starts(clause, kind) for clause in clauses for kind in (Kind.NO, Kind.DEFERRAL))
    if vocabulary.found(said) & {Kind.AUTO_REPLY, Kind.ABSENCE} and not (refuses or objects):
        # Its "if" and "until" ask for no changes. But a person may have written it, so it is not ignored either.
        return Verdict.UNCLEAR, "sounds_automatic"

    if refuses and not questions and vocabulary.cover(said, PLEASANTRY | {Kind.NO}, names):
        return Verdict.REJECT, "no"
    requests = [question for question in questions if Kind.REQUEST in vocabulary.found(question)]
    edits = [rest for part in (stated, *requests) for rest in _undenied(part, Kind.EDIT, vocabulary)]
    may_end = not _opens_with_yes(clauses, names, vocabulary) or _qualifies(sentences, names, vocabulary)
    if may_end and any(Kind.CONDITION in kinds or not _may_be_the_job(one, agrees, job, vocabulary) for one in edits):
        return Verdict.CHANGES, "edit_request"
    if any(_corrects(clause, vocabulary) for clause in clauses[1:]) or (
        may_end and not refuses and _undenied(stated, Kind.FAULT, vocabulary)
    ):
        return Verdict.CHANGES, "correction"
    if Kind.DEFERRAL in kinds or any(_consists_of(clause, {Kind.HALT}, names, vocabulary) for clause in clauses):
        return Verdict.UNCLEAR, "deferral"
    if refuses:
        mixed = agrees or questions or kinds & {Kind.TIME, Kind.CONDITION}
        return (Verdict.UNCLEAR, "mixed") if mixed else (Verdict.REJECT, "no")
    if may_end and _sets_condition(stated, kinds, vocabulary) and not questions:
        return Verdict.CHANGES, "condition"
    if questions:
        return Verdict.UNCLEAR, "question"
    return Verdict.UNCLEAR, "negation" if Kind.NEGATION in kinds else "unknown_words"


def _clauses(said: Words) -> list[Words]:
    return [tuple(clause) for pause, clause in groupby(said, PAUSE.__eq__) if not pause]


def _opens_with_yes(clauses: Sequence[Words], names: Collection[str], vocabulary: Vocabulary) -> bool:
    """Whether a yes comes first, after any greeting."""
    opening = next((one for one in clauses if vocabulary.cover(one, PLEASANTRY, names) is None), ())
    leads = _after(opening, PLEASANTRY, names, vocabulary)
    return _decision(opening, names, vocabulary) is Verdict.APPROVE or any(
        match.kinds & {Kind.APPROVE, Kind.YES} for start in leads for match in vocabulary.at(opening[start:])
    )


def _qualifies(sentences: Sequence[Words], names: Collection[str], vocabulary: Vocabulary) -> bool:
    """Whether some clause clearly instructs, finds a fault, or sets a condition for the yes."""
    for sentence in sentences:
        kinds = vocabulary.found(sentence)
        if (has_yes := bool(kinds & _AGREEMENT)) and Kind.DEMAND in kinds:
            return True
        for clause in _clauses(tuple(word for word in sentence if word not in "¿?")):
            if _instructs(clause, names, vocabulary) or _restricts(clause, has_yes, names, vocabulary):
                return True
    return False


def _instructs(clause: Words, names: Collection[str], vocabulary: Vocabulary) -> bool:
    """Whether the clause orders an edit, as "please fix it" does and "a good fix" does not, or names a fault."""
    leads = set(_after(clause, _LEAD_IN, names, vocabulary))
    matches = vocabulary.scan(clause)
    chat = {n for m in matches if m.kinds & (_HARMLESS | {Kind.ASIDE}) for n in range(m.start, m.end)}
    for start, end, kinds in (match for match in matches if match.start not in chat):
        if (kinds & {Kind.EDIT, Kind.FAULT} and start in leads) or (Kind.FAULT in kinds and end - start > 1):
            return True
    return False


def _restricts(clause: Words, has_yes: bool, names: Collection[str], vocabulary: Vocabulary) -> bool:
    """Whether a condition or a time follows straight on the yes. In a later sentence it takes a "but"."""
    if {Kind.APPROVE, Kind.TIME} <= vocabulary.found(clause):
        return True
    for start in _after(clause, _HARMLESS, names, vocabulary):
        kinds = {kind for match in vocabulary.at(clause[start:]) for kind in match.kinds}
        is_if = Kind.YES_OR_IF in kinds and len(clause) > start + 1
        is_time = Kind.TIME in kinds and len(clause) < 3
        binds = Kind.PROVISO in kinds or (has_yes and (Kind.CONDITION in kinds or is_if or is_time))
        if binds and Kind.ASIDE not in kinds:
            return True
    return False


def _after(said: Words, kinds: Set[Kind], names: Collection[str], vocabulary: Vocabulary) -> Iterator[int]:
    """Each position up to which the words are only names, and phrases of these kinds."""
    reached = {0}
    for start in (start for start in range(len(said)) if start in reached):
        yield start
        reached |= {match.end for match in vocabulary.at(said, start) if match.kinds & kinds}
        reached |= {start + 1} if said[start] in names else set()


def _decision(clause: Words, names: Collection[str], vocabulary: Vocabulary) -> Verdict | None:
    if _consists_of(clause, {Kind.NO}, names, vocabulary):
        return Verdict.REJECT
    return Verdict.APPROVE if _consists_of(clause, _AGREEMENT, names, vocabulary) else None


def _consists_of(clause: Words, kinds: Set[Kind], names: Collection[str], vocabulary: Vocabulary) -> bool:
    return any(match.kinds & kinds for match in vocabulary.cover(clause, PLEASANTRY | kinds, names) or ())


def _undenied(said: Words, kind: Kind, vocabulary: Vocabulary) -> list[Words]:
    """Each phrase of this kind with the rest of its clause, unless it is denied as in "no changes"."""
    matches = vocabulary.scan(said)
    denied = {
        match.end + step
        for match in matches
        for step in range(3)
        if Kind.NEGATION in match.kinds and PAUSE not in said[match.end : match.end + step]
    }
    starts = [match.start for match in matches if kind in match.kinds and match.start not in denied]
    return [tuple(takewhile(PAUSE.__ne__, said[start : start + 8])) for start in starts]


def _may_be_the_job(edit: Words, agrees: bool, job: Words, vocabulary: Vocabulary) -> bool:
    """Whether a word of editing may name the action itself, as in "Yes, delete them". It takes two signs of three."""
    has_no_object = vocabulary.cover(edit[1:], PLEASANTRY | {Kind.PRONOUN}) is not None
    return agrees + has_no_object + any(word[:4] == edit[0][:4] for word in job) > 1


def _corrects(clause: Words, vocabulary: Vocabulary) -> bool:
    """Whether the clause is the second half of "it is Thursday, not Tuesday"."""
    if len(clause) < 2 or Kind.NEGATION not in vocabulary.kinds(clause[0]):
        return False
    kinds = vocabulary.kinds(clause[1])
    dated = Kind.DATE_WORDS in kinds and len(clause[1]) > 3
    return clause[1][0].isdigit() or clause[1] in "$€£" or dated or vocabulary.starts(clause, Kind.CORRECTION)


def _sets_condition(said: Words, kinds: set[str], vocabulary: Vocabulary) -> bool:
    ifs = [m for m in vocabulary.scan(said) if Kind.YES_OR_IF in m.kinds and said[m.end] != PAUSE]
    agreed = sum(1 for match in vocabulary.scan(said) if match.kinds & _AGREEMENT) > len(ifs)
    if vocabulary.starts(said, Kind.PREAMBLE) and vocabulary.cover(said, _HARMLESS | {Kind.PREAMBLE}):
        return False  # "After review, go ahead" may be a plain yes, and must not end the run.
    if Kind.NEGATION in kinds and not any(vocabulary.starts(said, kind) for kind in _AGREEMENT):
        return False  # "After the call I will not approve" has every cue of a conditional yes.
    if agreed and (ifs or Kind.CONDITION in kinds):
        return True
    return (Kind.APPROVE in kinds and Kind.TIME in kinds) or vocabulary.starts(said, Kind.CONDITION)
