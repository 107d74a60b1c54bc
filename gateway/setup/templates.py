"""The files that `init` and `service` write, from templates/setup."""

import json

import jinja2

from gateway.letters.wording import TEMPLATES


def render(template: str, /, **values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES / "setup"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["quoted"] = _quoted
    return environment.get_template(template).render(**values)


def _quoted(value: object) -> str:
    """JSON's strings and lists are TOML's too, as long as no surrogate pairs are escaped."""
    return json.dumps(value, ensure_ascii=False)
