"""Phrases and templates, in the operator's language and time zone."""

import json
import re
import tomllib
from dataclasses import dataclass
from datetime import datetime
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote
from zoneinfo import ZoneInfo

from gateway.core.asks import PROPOSER
from gateway.core.settings import Settings
from gateway.core.text import visible

if TYPE_CHECKING:
    import jinja2

_PACKAGE = Path(__file__).parent.parent
# Inside the package in a wheel, beside it in a checkout.
TEMPLATES = _PACKAGE / "templates" if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent / "templates"
_OUR_PARTS = re.compile(r"^\[[A-Z]+\]|\[approve_\w+ \w+\]$")  # Of a request's subject.


@dataclass(frozen=True)
class Button:
    kind: str
    label: str
    link: str


class Wording:
    def __init__(self, settings: Settings) -> None:
        self.language = settings.language
        self._zone = ZoneInfo(settings.timezone) if settings.timezone else None
        self._address = settings.mailbox.address

    def __call__(self, key: str, /, **values: object) -> str:
        """The phrase at a dotted key, such as "request.risks"."""
        section, name = key.split(".")
        return str(_phrases(self.language)[section][name]).format(**values)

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
        return self(
            "time.format",
            weekday=names["weekdays"][local.weekday()],
            day=local.day,
            month=names["months"][local.month - 1],
            time=f"{local:%H:%M}",
            zone=zone if zone.isalpha() else f"UTC{zone}",
        )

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
    return visible(value) if isinstance(value, str) and not hasattr(value, "__html__") else value
