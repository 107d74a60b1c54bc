"""Makes the reference pages that follow from the code. Each is a template here, filled with what the source says."""

from pathlib import Path
from pkgutil import resolve_name

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from docs.generate import commands, config, log, source, stops

HERE = Path(__file__).parent
_HEADER = "<!-- Written by `make docs`. Edit the code that it describes, or docs/generate/{}. -->\n\n"


def pages() -> dict[Path, str]:
    """Raises `source.Undescribed` for whatever the code leaves unexplained."""
    jinja = Environment(
        loader=FileSystemLoader(HERE), undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    jinja.globals.update(commands=commands, config=config, log=log, source=source, stops=stops, code=resolve_name)
    jinja.filters["number"] = "{:,}".format
    return {
        HERE.parent / "reference" / template.stem: _HEADER.format(template.name)
        + jinja.get_template(template.name).render()
        for template in sorted(HERE.glob("*.md.j2"))
    }
