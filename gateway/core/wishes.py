"""What an approver can ask of the gateway itself, so that no run ends where only a terminal would help.

A wish is a reply that says one known thing and nothing else, with all the proof that a yes needs. It is noted in the
log, and `flow/grant.py` carries it out once. None starts anything: at most, it leads to a new request.
"""

import re
import unicodedata
from collections.abc import Sequence
from enum import StrEnum, auto

from gateway.core import states
from gateway.core.events import Judged, NotGranted, Succeeded, Wished
from gateway.core.run import Run
from gateway.core.states import State
from gateway.core.verdict import Reading


class Wish(StrEnum):
    RENEW = auto()
    DONE = auto()
    FAILED = auto()
    DUPLICATE = auto()
    EDIT = auto()


REVISING = frozenset({Wish.DUPLICATE, Wish.EDIT})  # These end an open run. The others are about one that has ended.
SETTLING = frozenset({Wish.DONE, Wish.FAILED})

# What the buttons write, in each language of the mails, and what people type for it.
_PHRASES = {
    Wish.RENEW: ("ask again", "pedir de nuevo"),
    Wish.DONE: ("it went out", "yes it went out", "salio", "si salio", "si si salio"),
    Wish.FAILED: ("it did not", "it did not go out", "no it did not", "no salio", "no no salio"),
    Wish.DUPLICATE: ("send it again allow duplicate", "repetir el envio allow duplicate"),
}
# The readings that rest on the typed words alone. Any other found more, such as a forward or an edited quote.
_OF_THE_WORDS = frozenset(
    {"unknown_words", "negation", "question", "deferral", "changes_button", "edit_request", "correction", "condition"}
    | {"no", "mixed", "sounds_automatic"}
)
_CHANGES_BUTTON = re.compile(r"\A\s*(request changes|pedir cambios)\b:?", re.IGNORECASE)
_MANNERS = re.compile(r"(?im)(?:^|[, ]{1,3})(?:please|thanks|thank you|por favor|(?:muchas )?gracias)[.! ]*$")
# After the new words, "gracias" may be one of them.
_AFTERWORD = re.compile(r"(?i)(?:,? (?:please|por favor)|[,.] (?:thanks|thank you|(?:muchas )?gracias))[.! ]*$")
_QUOTED = re.compile(r"""["“«'‘](.+)["”»'’]""")
_ARROW = re.compile(r"[-–—=]{1,2}>|[→⇒➡]\ufe0f?")
_MOST_EDITS = 10
_MOST_CHARS = 2000


def wish_in(reading: Reading) -> tuple[Wish, list[list[str]]] | None:
    """The wish, and for an edit each pair of old and new words."""
    if reading.reason not in _OF_THE_WORDS or len(reading.words) > _MOST_CHARS:
        return None
    text = _CHANGES_BUTTON.sub("", unicodedata.normalize("NFC", reading.words))
    bare = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", _MANNERS.sub("", text))).casefold()
    said = " ".join(re.sub(r"[.,!¡()_]", " ", bare).split())
    if wish := next((wish for wish, phrases in _PHRASES.items() if said in phrases), None):
        return wish, []
    lines = (line for line in text.splitlines() if _MANNERS.sub("", line).strip())
    edits = [_edit_in(line) for line in lines]
    return (Wish.EDIT, edits) if 0 < len(edits) <= _MOST_EDITS and all(edits) else None


def _edit_in(line: str) -> list[str]:
    """The old and the new words, or nothing. How the line ends is not part of them, unless it is in quotes."""
    if len(sides := [side.strip() for side in _ARROW.split(line)]) != 2:
        return []
    old, new = sides[0], _AFTERWORD.sub("", sides[1])
    if new.endswith("?") and "?" not in old and not new.startswith("¿"):
        return []  # They only wonder.
    new = new.removesuffix(".") if "." not in old[-1:] + new[:-1] else new
    pair = [found[1] if (found := _QUOTED.fullmatch(side)) else side for side in (old, new)]
    return pair if all(map(str.strip, pair)) else []


def fits(run: Run, wish: Wish) -> bool:
    """Whether it means anything for the run as it stands."""
    if wish not in REVISING:
        return run.ending is not None
    action = run.terms.policy.action
    # A caller does what it proposed, and might take the approval of other words for that of its own.
    can = action.is_mail and not run.terms.allow_duplicate if wish is Wish.DUPLICATE else not action.is_callers
    return can and run.state in states.UNCLAIMED


def offered(run: Run) -> tuple[Wish, ...]:
    """The ways on from how the run ended."""
    if run.state is State.UNKNOWN:
        return Wish.DONE, Wish.FAILED
    is_unwanted = run.state is State.CANCELLED and run.ending is not None and run.ending.by != "gateway"
    is_spent = run.successor or "delivered" in run.last or is_unwanted
    return (Wish.RENEW,) if run.state in states.RENEWABLE and not is_spent else ()


def waiting(run: Run) -> Wished | None:
    """The oldest that was neither granted nor refused."""
    return next((one for one in run.of_type(Wished) if not (is_granted(run, one) or refusal(run, one.file))), None)


def is_granted(run: Run, wished: Wished) -> bool:
    """What it asks for has come about since. That is the only mark, so no kill can fall between the two."""
    if wished.wish in SETTLING:
        return run.state == wished.wish and run.ending is not None and run.ending.seq > wished.seq
    return (succeeded := run.latest(Succeeded)) is not None and succeeded.seq > wished.seq


def refusal(run: Run, file: str) -> NotGranted | None:
    return next((event for event in run.of_type(NotGranted) if event.file == file), None)


def made_by(run: Run, reply: Judged) -> Wished | None:
    return next((event for event in run.of_type(Wished) if event.file == reply.file), None)


def edited(texts: Sequence[str], old: str, new: str) -> list[str]:
    """Replace whole words where they stand just once in all the texts. Raises ValueError otherwise.

    Case is ignored, since a phone capitalises what is typed first. "1,500" and "ana@example.com" are one word each.
    """
    spelt = "|".join(r"\s+".join(map(re.escape, unicodedata.normalize(form, old).split())) for form in ("NFC", "NFD"))
    pattern = re.compile(rf"(?<!\w)(?<!\w[.,:@/'’-])(?:{spelt})(?![\w\u0300-\u036f]|[.,:@/'’-]\w)", re.IGNORECASE)
    if (count := sum(len(pattern.findall(text)) for text in texts)) != 1:
        raise ValueError(f'"{old}" appears {count} times in the text, and must appear just once.')

    def as_found(found: re.Match[str]) -> str:
        return new[0].upper() + new[1:] if found[0][0].isupper() and old[0].islower() else new

    return [pattern.sub(as_found, text) for text in texts]
