"""Phrases and templates, in the operator's language and time zone."""

import tomllib
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote
from zoneinfo import ZoneInfo

import jinja2
from markupsafe import Markup

from gateway.core.settings import Settings
from gateway.core.text import visible

_PACKAGE = Path(__file__).parent.parent
# Inside the package in a wheel, beside it in a checkout.
TEMPLATES = _PACKAGE / "templates" if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent / "templates"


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

    def buttons(self, subject: str, *kinds: str) -> list[Button]:
        """Each opens a reply that needs only to be sent (RFC 6068)."""
        start = f"mailto:{quote(self._address, safe='@')}?subject={quote(f'Re: {subject}', safe='')}&body="
        return [Button(k, self(f"button.{k}"), start + quote(self(f"button_text.{k}"), safe="")) for k in kinds]

    def render(self, template: str, /, **values: object) -> str:
        return _environment().get_template(template).render(say=self, language=self.language, **values)


@cache
def _phrases(language: str) -> dict[str, Any]:
    return tomllib.loads((TEMPLATES / f"{language}.toml").read_text(encoding="utf-8"))


@cache
def _environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        autoescape=jinja2.select_autoescape(["html.j2"]),
        undefined=jinja2.StrictUndefined,
        # Every value that a template prints passes through here, so no template can forget it.
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )


def _shown(value: object) -> object:
    return visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value
