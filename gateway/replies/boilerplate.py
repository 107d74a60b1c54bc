"""Recognise banners, disclaimers and phone footers.

Disclaimers are full of "if" and "do not", so they are where a real condition would hide. Every sentence must be in
the known words of such notices, and the first and the last must be known formulas. Otherwise the whole line is read.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import takewhile
from operator import attrgetter

from gateway.replies.contact_lines import CODE, LINK, WORD
from gateway.replies.phrases import Match
from gateway.replies.text import PAUSE, Line, Words, words
from gateway.replies.vocabulary import WARNINGS, Kind, Vocabulary

# A full stop ends a sentence unless it ends an abbreviation such as "S.A." or "art.".
_SENTENCE_END = re.compile(r"(?<=[.!?;])(?<![ .][A-Za-z]\.)(?<![Aa]rt\.)(?<!Lgs\.)(?<!bzw\.)(?<!etc\.)(?<!;)\s+(?!\d)")
# RFC 9580 section 7. Only the armour goes: text above or below it is read like any other.
_ARMOUR = re.compile(
    r"""-----BEGIN\ PGP\ SIGNED\ MESSAGE-----(?:\nHash:\ SHA\d+)?
      | -----BEGIN\ PGP\ SIGNATURE-----\n(?:Version:\ GnuPG.{0,40}\n)?\n
        (?:[\w+/=]{60,76}\n)+(?:[\w+/=]{4,76}\n)?(?:=[\w+/]{4}\n)?-----END\ PGP\ SIGNATURE-----""",
    re.VERBOSE,
)
_AFTER_LINK = re.compile(r"((?:https?://|www\.)\S{1,999}) (?=[A-Z])")  # A sentence may end in a link, and have no stop.
_FORMULAS = frozenset({Kind.NOTICE, Kind.NOTICE_STATEMENT})
_QUALIFIERS = frozenset({Kind.NEGATION, Kind.CONDITION, Kind.YES_OR_IF})
_HANDLE = re.compile(r"(?<=\s)@[a-z]\w{2,29}$", re.IGNORECASE)  # "Follow us on Instagram @nordwind".
# Gmail's text puts a link's target on a line of its own, and a virus scanner its home page.
_LINK_BELOW = re.compile(r"<|www\.[\w.-]+$")
_CLOCK = re.compile(r"\d+(?:[ap]m|h\d*|hs)")
_PERSONAL = frozenset({Kind.DEED, Kind.DEFERRAL, Kind.TIME, Kind.FAULT})
_ENDS = (".", "!", "?")
_WRAPPED = 40
_SHORT = 18  # Words. A longer statement has clauses of its own.
_ORNAMENTS = frozenset({PAUSE, *"<>&=#%§©®™+°~⚠🌱🌳🌲🌿🌍🌎♻🔒"})


def without_boilerplate(
    lines: Sequence[Line], names: frozenset[str], vocabulary: Vocabulary
) -> tuple[list[Line], list[Line]]:
    """The lines, with a blank one in the place of each notice; and apart, those that only resemble a notice."""
    kept: list[Line] = []
    suspects: list[Line] = []
    number = 0
    while number < len(lines):
        line, run = lines[number], _wrapped(lines, number)
        notice = _armour(lines, number) or _notice_among(run, vocabulary)
        if notice:
            _drop_heading(kept, vocabulary)
        elif line.key and _resembles_notice(run, vocabulary) and not _stands_above_notice(run, vocabulary):
            is_cut = len(run) > 1 and run[-2].text.endswith(_ENDS)  # Then its last line may be the person's answer.
            suspects += (notice := run[:-1] if is_cut else run)
        elif line.key and _is_footer(line.text, names, vocabulary):
            notice = [line]
        kept.append(Line("") if notice else line)
        number += len(notice) or 1
        if notice and number < len(lines) and _LINK_BELOW.match(text := lines[number].text) and LINK.fullmatch(text):
            number += 1
    return kept, suspects


def _armour(lines: Sequence[Line], at: int) -> list[Line]:
    if not lines[at].text.startswith("-----BEGIN PGP"):
        return []
    found = _ARMOUR.match("\n".join(line.text for line in lines[at : at + 60]))
    covered = found[0].split("\n") if found else []
    return list(lines[at : at + len(covered)]) if covered and covered[-1] == lines[at + len(covered) - 1].text else []


def _wrapped(lines: Sequence[Line], at: int) -> list[Line]:
    """The line at `at`, and the lines into which its paragraph may run on."""
    run = [lines[at]]
    for line in takewhile(attrgetter("key"), lines[at + 1 : at + 40]):
        # A long link leaves the line above it short, and so does wrapping twice.
        pushed = len(run) > 1 and (
            line.text.endswith(">") or (line.text[0].islower() and not run[-1].text.endswith(_ENDS))
        )
        if len(run[-1].text) < _WRAPPED and not pushed:
            break
        run.append(line)
    return run


def _notice_among(run: list[Line], vocabulary: Vocabulary) -> list[Line]:
    """The most lines that are a notice. One that is unfinished must not swallow a short line typed under it."""
    if len(run[0].key) < 8:
        return []
    ends = [n for n, line in enumerate(run, 1) if n == 1 or line.text.endswith(_ENDS) or LINK.search(line.text)]
    texts = ((end, " ".join(line.text for line in run[:end])) for end in reversed(ends[:12]))
    return next((run[:end] for end, text in texts if _is_notice(text, vocabulary)), [])


def _resembles_notice(run: list[Line], vocabulary: Vocabulary) -> bool:
    """Whether it opens as a notice does. Its "if" and "delete" are then no request for changes, nor is it harmless."""
    if len(run[0].text) < _WRAPPED:
        return False
    text = " ".join(line.text for line in run)
    headed = vocabulary.starts(words(text), Kind.NOTICE_HEADING)
    return bool(_FORMULAS & vocabulary.found(words(text if headed else _SENTENCE_END.split(text, maxsplit=1)[0])))


def _stands_above_notice(run: list[Line], vocabulary: Vocabulary) -> bool:
    """Whether the first line only seems to run on, as a long address above a disclaimer does."""
    return len(run) > 1 and run[1].text[0].isupper() and bool(_notice_among(run[1:], vocabulary))


def _drop_heading(kept: list[Line], vocabulary: Vocabulary) -> None:
    above = next((n for n in range(len(kept) - 1, max(len(kept) - 4, -1), -1) if kept[n].key), None)
    if above is not None and vocabulary.cover(words(kept[above].text), {Kind.NOTICE_HEADING}, _ORNAMENTS):
        del kept[above]


@lru_cache(maxsize=256)
def _is_notice(text: str, vocabulary: Vocabulary) -> bool:
    opened = closed = False
    for sentence in _SENTENCE_END.split(
        CODE.sub(" ", LINK.sub(" ", _AFTER_LINK.sub(r"\1 . ", text.replace("(s)", ""))))
    ):
        said = words(sentence)
        if vocabulary.cover(said, {Kind.NOTICE_HEADING, Kind.COURTESY}, _ORNAMENTS) is not None:
            closed = closed or (not opened and _is_formula(said, vocabulary))
            continue
        # A remark is put before a notice or after it, so between two formulas the words of notices are enough.
        closed = _is_formula(said, vocabulary) or (opened and Kind.NOTICE_SEQUEL in vocabulary.found(said))
        if not (closed or (opened and len(said) > 7)) or not _is_impersonal(sentence, vocabulary):
            return False
        opened = True
    return closed


@lru_cache(maxsize=256)
def _is_formula(said: Words, vocabulary: Vocabulary) -> bool:
    kinds = vocabulary.found(said)
    if Kind.NOTICE in kinds or Kind.NOTICE_STATEMENT not in kinds:
        return Kind.NOTICE in kinds
    # "This mail is confidential" is boilerplate, but not with ", do not send it" or ", remove the price" after it.
    if len(said) < _SHORT and PAUSE in said:
        comma = len(said) - said[::-1].index(PAUSE)
        if Kind.NOTICE_STATEMENT in vocabulary.found(said[:comma]) and Kind.DOUBT in vocabulary.found(said[comma:]):
            return False
    matches = vocabulary.scan(said)
    excused = _in_phrases(matches)
    return not any(match.kinds & {Kind.NEGATION, Kind.EDIT} and match.start not in excused for match in matches)


def _in_phrases(matches: Sequence[Match]) -> set[int]:
    """The positions of the words that belong to a notice's set phrases."""
    return {number for start, end, kinds in matches if Kind.NOTICE_PHRASE in kinds for number in range(start, end)}


@lru_cache(maxsize=256)
def _is_impersonal(sentence: str, vocabulary: Vocabulary) -> bool:
    said = words(sentence)
    if any(not word[0].isalnum() and word not in _ORNAMENTS for word in said):
        return False
    matches = vocabulary.scan(said)
    covered = _in_phrases(matches)
    excused = {said[number] for number in covered}
    for match in matches:
        # "Not" and "if" belong in a notice, but not as its last word; "publish" and "tomorrow" never do.
        if match.kinds & _QUALIFIERS and match.end == len(said) and said[-1] not in excused:
            return False
        span = range(match.start, match.end)
        if match.kinds & _PERSONAL and len(span) > 1 and not covered.issuperset(span):
            return False
    written = WORD.findall(sentence)
    strange = []
    guarded = -1  # Up to this word, an "if" or a "not" must be followed by what follows it in notices.
    for number, word in enumerate(written):
        kinds = vocabulary.kinds_of(word)
        if Kind.NOTICE_WORDS in kinds or word[0].isdigit() or word.lower() in excused:
            guarded = number + 2 if kinds & _QUALIFIERS else guarded
        elif kinds & WARNINGS or kinds & {Kind.APPROVE, Kind.YES}:
            return False
        elif not kinds & {Kind.LINK_WORDS, Kind.NOTICE_HEADING}:
            if number <= guarded:
                return False
            if not word[0].isupper() or sentence.isupper():
                strange.append(number)
    # A rare word here and there is legal style. Several, or two in a row, may be a remark.
    return len(strange) <= len(written) // 6 and all(number + 1 not in strange for number in strange)


def _is_footer(text: str, names: frozenset[str], vocabulary: Vocabulary) -> bool:
    if len(text) > 400:
        return False
    said = words(_HANDLE.sub(" ", LINK.sub(" ", text)))
    models = {word for word in said if any(map(str.isdigit, word)) and not _CLOCK.fullmatch(word)}
    path = vocabulary.cover(said, {Kind.FOOTER, Kind.FOOTER_WORDS, Kind.LINK_WORDS}, names | models | _ORNAMENTS)
    return any(Kind.FOOTER in match.kinds for match in path or ())
