"""States, events and reason codes."""

import ast
import inspect
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import get_type_hints

from docs.generate import source
from docs.generate.kinds import kind
from gateway.audit import glossary
from gateway.client.errors import HTTP_STATUS
from gateway.core import checks, events, states

# Fields that many events have, and that mean the same in each unless it says otherwise.
SHARED = {
    "by": "Who did it.",
    "detail": "The cause, in a sentence for people.",
    "file": "Where the message is stored in the run folder.",
    "message_id": "The message's id, by mail or at the chat provider.",
    "person": "Their name in `[people]`, or else their address.",
    "to": "Whom it is for.",
}


def state_table() -> str:
    notes = source.notes(states.State)
    rows = ([f"`{state}`", source.described(f"State.{state.name}", notes[state.name])] for state in states.State)
    return source.table(["State", "Meaning"], rows)


def transition_table() -> str:
    rows = (
        [
            f"`{state}`",
            ", ".join(f"`{to}`" + ("" if event == to else f" (by `{event}`)") for event, to in moves.items()),
        ]
        for state, moves in states.NEXT.items()
    )
    return source.table(["From", "To"], rows)


def event_types(module: ModuleType) -> Iterator[tuple[str, type[events.Event]]]:
    """Each with its heading. The endings, which differ only in name, have one between them."""
    for one in vars(module).values():
        if one is events.Ended and module is events:
            yield "Endings", one
        elif one in events.TYPES.values() and one.__module__ == module.__name__:
            yield one.type, one


def event_fields(event: type[events.Event]) -> str:
    hints, envelope = get_type_hints(event), source.notes(events.Event)
    rows = [
        [
            f"`{name}`" + ("?" if hasattr(event, name) else ""),
            kind(hints[name], mapping="object", null=True),
            source.described(f"{event.__name__}.{name}", note or SHARED.get(name)),
        ]
        for name, note in source.fields(event).items()
        if name not in envelope
    ]
    return source.table(["Field", "Type", "Meaning"], rows)


def refusal_table() -> str:
    """In the order in which the checks are made. A check's codes are read off its source."""
    by_code: dict[checks.Code, list[str]] = {}
    ordered: list[Callable[..., object]] = [*checks.IDENTITY, *checks.TIMING, *checks.STANDING]
    for check in ordered:
        for node in sorted(ast.walk(ast.parse(inspect.getsource(check))), key=lambda node: getattr(node, "lineno", 0)):
            match node:
                case ast.Call(ast.Name("Refusal"), [ast.Attribute(attr=name), *_]):
                    by_code.setdefault(checks.Code[name], []).append(f"`{check.__name__}`")
    assert set(by_code) == set(checks.Code) - set(glossary.CAUSES), "a code belongs to no check"
    rows = (
        [
            f"`{code}`",
            ", ".join(dict.fromkeys(names)),
            source.sentence(source.described(f"Code.{code.name}", glossary.REFUSALS.get(code))),
            glossary.REMEDIES.get(code, "Nothing."),
        ]
        for code, names in by_code.items()
    )
    return source.table(["Code", "Check", "Meaning", "What to do"], rows)


def code_table(name: str, codes: dict[str, str], last: str) -> str:
    """From the glossary's table `name`, with its comments as the `last` column."""
    notes = source.entry_notes(glossary, name)
    rows = ([f"`{code}`", source.sentence(source.described(code, words)), notes[code]] for code, words in codes.items())
    return source.table(["Code", "Meaning", last], rows)


def error_table() -> str:
    rows = ([f"`{error.code}`", str(status), source.summary(error)] for error, status in HTTP_STATUS.items())
    return source.table(["Code", "HTTP", "Meaning"], rows)
