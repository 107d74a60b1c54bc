"""`gateway service`: write the unit and its secrets, and say how to start it. It starts nothing itself."""

import os
import re
import shlex
import shutil
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gateway.core.errors import ConfigError, GatewayError
from gateway.core.settings import Settings
from gateway.setup.secrets import required_variables, uses_keyring
from gateway.setup.units import Launch, Launchd, Manager, Systemd
from gateway.store import durable

_PLAIN_NAME = re.compile(r"\w[\w.-]{0,99}", re.ASCII)


@dataclass(frozen=True)
class Written:
    files: list[Path]
    warnings: list[str]
    commands: list[str]


class Unit:
    def __init__(self, settings: Settings, *, launchd: bool, name: str, user: str | None) -> None:
        for flag, value in (("--name", name), ("--user", user)):
            if value is not None and not _PLAIN_NAME.fullmatch(value):
                raise GatewayError(f"{flag}: {value!r} is not a plain name. Use letters, digits, _, . and -.")
        if user and uses_keyring(settings):
            raise ConfigError("A system service has no keyring. Set password_command or password_env in [mailbox].")
        self._settings, self._name = settings, name
        self._job = Launch.serving(settings, place_for(settings) if settings.secret_variables else None, user)
        self._manager: Manager = Launchd(self._job) if launchd else Systemd(self._job)
        self.text = self._manager.unit(name)

    def write(self, output: Path | None, *, force: bool) -> Written:
        place = self._manager.place(self._name)
        # A system's unit waits beside the config, so that this command need not run as root.
        path = output.absolute() if output else self._settings.folder / place.name if self._job.user else place
        if path.is_dir():
            path /= place.name
        if not force and path.exists() and path.read_bytes() != self.text.encode():
            raise GatewayError(f"{path} exists, and differs. Pass --force to replace it, or --name for a second unit.")
        warnings = self._write_secrets() + (self._manager.warnings() if isinstance(self._manager, Launchd) else [])
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(self.text.encode())
        path.chmod(0o644)  # launchd refuses a unit that others can write.

        sudo = ["sudo"] if self._job.user else []
        install = [["mkdir", "-p", str(place.parent)]] if not (sudo or place.parent.is_dir()) else []
        install.append([*sudo, "install", "-m", "644", str(path), str(place)])
        commands = [*map(shlex.join, install if path != place else []), *self._manager.commands(self._name)]
        return Written([path, *filter(None, [self._job.secrets])], warnings, commands)

    def _write_secrets(self) -> list[str]:
        """Returns a warning for each secret that the service may not find."""
        settings, path, user = self._settings, self._job.secrets, self._job.user
        warnings = []
        if path:
            # Without the address that goes with it, the assistant's key would be sent somewhere else.
            at_hand = {name for name in (*settings.secret_variables, "ANTHROPIC_BASE_URL") if os.environ.get(name)}
            required = required_variables(settings)
            required -= {name for name in required if f"{name}_FILE" in at_hand}
            missing = required - {name.removesuffix("_FILE") for name in update(path, required | at_hand)}
            warnings += [f"{name} is not set. Fill it in, in {path}, before you start." for name in sorted(missing)]
            if user and os.geteuid() == 0:
                with suppress(LookupError):  # The user may be yet to be made.
                    shutil.chown(path, user)
        if user:
            warnings.append(f"{user} must own {settings.runs}, and be able to read the config, scripts and secrets.")
            if isinstance(self._manager, Systemd):
                warnings.append(
                    f"Scripts cannot use sudo, and write only in {', '.join(map(str, self._job.writable))}. "
                    f"For more, add ReadWritePaths with `systemctl edit {self._name}`."
                )
        elif uses_keyring(settings):
            warnings.append("The keyring is locked until you log in. To serve from boot, use password_command.")
        return warnings


# The file that hands a service the secrets which a login shell would have had in its environment.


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
    return _filled(lines)


def service_lacks(settings: Settings, name: str) -> bool:
    """Whether a service was written, and its file of secrets leads to no value for this variable."""
    try:
        lines = place_for(settings).read_text(errors="surrogateescape").splitlines()
    except OSError:
        return False
    return not {name, f"{name}_FILE"} & _filled(lines)


def _filled(lines: list[str]) -> set[str]:
    return {found[1] for found in map(_ASSIGNMENT.fullmatch, lines) if found and found[2].strip("\"' ")}


def _escaped(value: str) -> str:
    """A value escaped for double quotes, inside which systemd and the POSIX shell agree on what a backslash does."""
    return re.sub(r'["\\$`]', r"\\\g<0>", value)
