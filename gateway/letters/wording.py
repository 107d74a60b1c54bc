"""Phrases and templates, in the operator's language and time zone."""

import json
import re
import tomllib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote
from zoneinfo import ZoneInfo

from gateway.core.asks import PROPOSER
from gateway.core.masking import Masker
from gateway.core.run import Run
from gateway.core.settings import Settings
from gateway.core.text import one_line, visible

if TYPE_CHECKING:
    import jinja2

_PACKAGE = Path(__file__).parent.parent
# Inside the package in a wheel, beside it in a checkout.
TEMPLATES = _PACKAGE / "templates" if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent / "templates"
_OUR_PARTS = re.compile(r"^\[[A-Z]+\]|\[approve_\w+ \w+\]$")  # Of a request's subject.
MOST_NAMES = 4  # In a sentence.


@dataclass(frozen=True)
class Button:
    kind: str
    label: str
    link: str


class Wording:
    def __init__(self, settings: Settings, about: Run | None = None, readers: Sequence[str] = ()) -> None:
        """The words fit what the run `about` does, and what its `readers`, given by id or address, know already."""
        self.language, self._settings, self._readers = settings.language, settings, readers
        self._of_mail = bool(about and about.terms.policy.action.is_mail)
        self._zone = ZoneInfo(settings.timezone) if settings.timezone else None
        self._address = settings.mailbox.address

    def __call__(self, key: str, /, **values: object) -> str:
        """The phrase at a dotted key, such as "request.risks"."""
        section, name = key.split(".")
        phrase = str(_phrases(self.language)[section][name])
        for general, of_mail in _phrases(self.language)["of_mail"].items() if self._of_mail else ():
            phrase = phrase.replace(general, of_mail)
        return phrase.format(**values)

    def about(self, run: Run) -> "Wording":
        return Wording(self._settings, run, self._readers)

    def is_reader(self, person: str | None) -> bool:
        """Whether the text is for this person alone."""
        return {self._entry(reader) for reader in self._readers} == {self._entry(person or "")}

    def name(self, person: str) -> str:
        """What the config calls the person with this id or address. No name ever comes from an agent."""
        listed = self._settings.people.get(entry := self._entry(person))
        return one_line(listed.name or entry) if listed else person

    def names(self, people: Iterable[str]) -> str:
        """A few people, as in a sentence."""
        names = list(dict.fromkeys(map(self.name, people)))
        if len(names) > MOST_NAMES:
            names[MOST_NAMES - 1 :] = [self("bound.more", count=len(names) - MOST_NAMES + 1)]
        return self("needs.and").join(filter(None, [", ".join(names[:-1]), *names[-1:]]))

    def _entry(self, person: str) -> str:
        people = self._settings.people
        found = (key for key, one in people.items() if person.lower() in one.emails)
        return person if person in people else next(found, person.lower())

    def has(self, key: str) -> bool:
        section, name = key.split(".")
        return name in _phrases(self.language)[section]

    def logged(self, detail: str) -> str:
        """A sentence from the log, or nothing if the mail is in another language than the log's English."""
        return detail if self.language == "en" else ""

    def proposer(self, name: str) -> str:
        """The proposer's name, in a form that can open a sentence."""
        return self("answer.proposer") if name == PROPOSER else name

    def moment(self, at: datetime) -> str:
        local, names = at.astimezone(self._zone), _phrases(self.language)["time"]
        zone = local.tzname() or ""
        moment = self(
            "time.format",
            weekday=names["weekdays"][local.weekday()],
            day=local.day,
            month=names["months"][local.month - 1],
            time=f"{local:%H:%M}",
        )
        return f"{moment} {zone}" if zone.isalpha() else moment  # A bare offset tells nobody anything.

    def buttons(self, subject: str, *kinds: str, code: str = "") -> list[Button]:
        """Buttons, each of which opens a reply that needs only to be sent (RFC 6068).

        Roundcube decodes a link twice, and some apps not at all. So it holds no agent's text, and no & % or + of ours.
        """
        ours = " ".join(["Re:", *_OUR_PARTS.findall(subject), code]).strip()
        start = f"mailto:{quote(self._address, safe='@+')}?subject={quote(ours, safe='')}&body="
        return [Button(k, self(f"button.{k}"), start + quote(self(f"button_text.{k}"), safe="")) for k in kinds]

    def render(self, template: str, /, **values: object) -> str:
        return _environment(for_mail=True).get_template(template).render(say=self, language=self.language, **values)


def render(template: str, /, **values: object) -> str:
    """A template that is no mail, such as a config or a prompt. Values stand in it as they are."""
    return _environment(for_mail=False).get_template(template).render(**values)


@cache
def _phrases(language: str) -> dict[str, Any]:
    return tomllib.loads((TEMPLATES / f"{language}.toml").read_text(encoding="utf-8"))


@cache
def _environment(*, for_mail: bool) -> "jinja2.Environment":
    import jinja2  # noqa: PLC0415 (library)

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        autoescape=jinja2.select_autoescape(["html.j2"]),
        undefined=jinja2.StrictUndefined,
        # Every value that a mail prints passes through here, so no template can forget it.
        finalize=_shown if for_mail else None,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    # JSON's strings and lists are TOML's too, as long as no surrogate pairs are escaped.
    environment.filters["quoted"] = partial(json.dumps, ensure_ascii=False)
    return environment


def _shown(value: object) -> object:
    if not isinstance(value, str):
        return value
    text = Masker(guess=False).value(value)
    return type(value)(text) if hasattr(value, "__html__") else visible(text)
