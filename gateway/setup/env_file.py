"""The file that hands a service the secrets which a login shell would have had in its environment."""

import os
import re
from collections.abc import Collection
from pathlib import Path

from gateway.core.errors import ConfigError
from gateway.core.settings import Settings
from gateway.store import durable

_HEADING = '# The gateway\'s secrets, as NAME="value". Put \\ before each ", \\, $ and ` in a value.'
_ASSIGNMENT = re.compile(r"([A-Za-z_][A-Za-z0-9_]*)=(.*)")


def place_for(settings: Settings) -> Path:
    return settings.folder / f"{settings.path.stem}-service.env"


def update(path: Path, names: Collection[str]) -> set[str]:
    """Copy these variables into the file, and keep whatever else it has. Returns the names that have a value there."""
    lines = path.read_text(errors="surrogateescape").splitlines() if path.exists() else [_HEADING]
    for name in sorted(names):
        value = os.environ.get(name, "")
        if not _ASSIGNMENT.fullmatch(line := f'{name}="{_escaped(value)}"') or len(line.splitlines()) > 1:
            raise ConfigError(f"The variable {name} cannot go in {path.name}. It needs a plain name, and one line.")
        others = [other for other in lines if not other.startswith(f"{name}=")]
        if value or others == lines:
            lines = [*others, line]
    durable.replace(path, "\n".join([*lines, ""]).encode(errors="surrogateescape"))
    return {found[1] for found in map(_ASSIGNMENT.fullmatch, lines) if found and found[2].strip("\"' ")}


def _escaped(value: str) -> str:
    """Inside double quotes, systemd and the POSIX shell agree on what a backslash does."""
    return re.sub(r'["\\$`]', r"\\\g<0>", value)
