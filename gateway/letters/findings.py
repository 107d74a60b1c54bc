"""What a request says of the things that its plan binds: a preview, a command's files, changes, what is unbound."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from gateway.core import agenda, binding
from gateway.core.plan import Plan, Terms
from gateway.core.run import Run
from gateway.core.states import UNCLAIMED
from gateway.core.text import one_line, visible
from gateway.letters import changes
from gateway.letters.background import Background
from gateway.letters.exhibits import SHOWN_CHARS, SHOWN_LINES
from gateway.letters.wording import Wording

_MOST_NAMES = 12
_TITLES = {binding.PREVIEW: "bound.preview", "output": "bound.preview_output", "file": "bound.text"}


@dataclass(frozen=True)
class ShownText:
    title: str
    lines: list[str]
    cut: str  # If it was cut, the sentence that says where the whole is.


def texts(say: Wording, shown: dict[str, str]) -> list[tuple[str, str]]:
    """Each preview and text file under its title, the previews first."""
    parts = [(*name.partition(":")[::2], text) for name, text in shown.items()]
    return [(say(key, name=which), text) for kind, key in _TITLES.items() for own, which, text in parts if own == kind]


def previews(plan: Plan) -> dict[str, str]:
    """What the scope's preview printed, and that of `gateway run`."""
    return {name: text for name, text in plan.shown.items() if name.partition(":")[0] in (binding.PREVIEW, "output")}


def has_preview(plan: Plan) -> bool:
    return bool(previews(plan))


def blocks(say: Wording, plan: Plan, attach: Callable[[str, bytes], str]) -> list[ShownText]:
    """The texts as a mail shows them. One that is too long is cut, and attached whole."""
    found = []
    for number, (title, text) in enumerate(every := texts(say, plan.shown), 1):
        whole = visible(text.replace("\r\n", "\n")).rstrip("\n")
        lines = whole[: SHOWN_CHARS // len(every)].split("\n")[: SHOWN_LINES // len(every)]
        is_cut = "\n".join(lines) != whole
        cut = say("bound.cut", name=attach(f"shown-{number}.txt", f"{whole}\n".encode())) if is_cut else ""
        found.append(ShownText(title, lines if whole else [say("bound.nothing")], cut))
    return found


def notes(say: Wording, plan: Plan) -> list[str]:
    found = [say("bound.at_commit", commit=one_line(plan.shown["commit"], 64))] if "commit" in plan.shown else []
    objects = [name for name in plan.bound or () if name.startswith("object:")]
    return found + ([say("bound.one_process", things=things(say, objects))] if objects else [])


def warnings(say: Wording, run: Run, plan: Plan, background: Background) -> list[str]:
    """What has changed since the earlier version, how an open twin differs, and what could not be bound."""

    def against(other: Terms | None) -> list[str]:
        return binding.differences(other.bound, plan.bound or {}) if other and other.bound is not None else []

    parent = background.parent[1] if background.parent else None
    names = {
        "changed": [*dict.fromkeys([*agenda.what_changed(parent), *against(parent.terms)])] if parent else [],
        "differs": [name for twin in background.twins if twin.state in UNCLAIMED for name in against(twin.quotable)],
        "unbound": [*plan.unbound],
    }
    return [say(f"bound.{key}", things=things(say, found)) for key, found in names.items() if found]


def differences(say: Wording, plan: Plan, background: Background) -> list[changes.Side]:
    """How the texts differ from those that the earlier version's request showed."""

    def outline(shown: dict[str, str]) -> changes.Outline:
        both = (name for name in shown if name in plan.shown and name in background.earlier)
        lines = [(things(say, [name]), line) for name in both for line in shown[name].splitlines()]
        return lines[: changes.COMPARABLE_LINES]

    return changes.compare(outline(background.earlier), outline(plan.shown))


def things(say: Wording, names: Sequence[str]) -> str:
    parts = (name.partition(":") for name in names[:_MOST_NAMES])
    worded = [say(f"thing.{kind}", name=one_line(which, 100)).strip() for kind, _, which in parts]
    return ", ".join(worded + [say("bound.more", count=len(names) - _MOST_NAMES)] * (len(names) > _MOST_NAMES))
