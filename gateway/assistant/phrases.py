"""The assistant's own words and its prompt, from templates/assistant/."""

import tomllib
from functools import cache

import jinja2

from gateway.core.settings import Settings
from gateway.letters.wording import TEMPLATES

_FOLDER = TEMPLATES / "assistant"


def phrase(settings: Settings, key: str, /, **values: object) -> str:
    return _phrases(settings.language)[key].format(**values)


def system_prompt(**values: object) -> str:
    source = (_FOLDER / "prompt.txt.j2").read_text(encoding="utf-8")
    return jinja2.Environment(undefined=jinja2.StrictUndefined, trim_blocks=True).from_string(source).render(**values)


@cache
def _phrases(language: str) -> dict[str, str]:
    return tomllib.loads((_FOLDER / f"{language}.toml").read_text(encoding="utf-8"))
