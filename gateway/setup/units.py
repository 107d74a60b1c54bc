"""`gateway serve` as a systemd or launchd unit. Neither starts a login shell, so the unit spells everything out."""

import math
import os
import plistlib
import pwd
import re
import shlex
import sys
import sysconfig
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, Self

from gateway.core.errors import GatewayError
from gateway.core.settings import Settings
from gateway.letters.wording import render

_RESTART_AFTER = 30  # Seconds. A wrong password ends `serve` at once, and providers lock out whoever hammers them.
_WINDING_DOWN = 120  # Seconds beyond the longest action, for a poll under way and the last receipts.
_INHERITED = ("LANG", "LC_ALL", "TZ", "SSL_CERT_FILE", "SSL_CERT_DIR")
_PERSONAL = ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME")
_PACKAGE_PARENT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Launch:
    """What either manager is to run."""

    command: tuple[str, ...]
    folder: Path
    environment: dict[str, str]
    secrets: Path | None
    stop_timeout: int
    user: str | None  # For a unit of the system. None for one of the user's own.
    writable: tuple[Path, ...]  # Where a unit of the system may write.

    @classmethod
    def serving(cls, settings: Settings, secrets: Path | None, user: str | None) -> Self:
        # The interpreter stays unresolved: a virtual environment is known by the link's place.
        # With -P, an email.py beside the config cannot pass for the standard library's.
        command = (sys.executable, "-P", "-m", "gateway", "serve", "--config", str(settings.path))
        places = [place for place in os.environ.get("PATH", "").split(os.pathsep) if place.startswith("/")]
        environment = {"PATH": os.pathsep.join(dict.fromkeys([*places, "/usr/local/bin", "/usr/bin", "/bin"]))}
        environment |= {
            name: os.environ[name] for name in _INHERITED + (() if user else _PERSONAL) if name in os.environ
        }
        if not _PACKAGE_PARENT.samefile(sysconfig.get_path("purelib")):
            environment["PYTHONPATH"] = str(_PACKAGE_PARENT)  # A checkout, which may not be installed at all.
        for text in (*command, *environment.values()):
            if not text.isprintable():
                raise GatewayError(f"A unit cannot hold {text!r}. Rename it without control characters.")
        longest = max((scope.timeout.total_seconds() for scope in settings.scopes.values()), default=0)
        stop_timeout = math.ceil(longest) + _WINDING_DOWN
        return cls(command, settings.folder, environment, secrets, stop_timeout, user, _writable(settings, user))


def _writable(settings: Settings, user: str | None) -> tuple[Path, ...]:
    """The scripts' folder, the runs, OAuth consent, and the user's own home, which has the record's copy."""
    places = [settings.folder, settings.runs, *([token.parent] if (token := settings.mailbox.token_file) else [])]
    with suppress(KeyError, OSError):  # The user may be yet to be made.
        account = pwd.getpwnam(user or "")
        places += [home] if (home := Path(account.pw_dir)).stat().st_uid == account.pw_uid else []
    return tuple(dict.fromkeys(places))


class Manager(Protocol):
    def unit(self, name: str) -> str: ...

    def place(self, name: str) -> Path:
        """Where the manager looks for the unit."""

    def commands(self, name: str) -> list[str]:
        """The commands that start the installed unit, now and at every boot, and that follow its log."""


@dataclass(frozen=True)
class Systemd:
    job: Launch

    def unit(self, name: str) -> str:
        job = self.job
        if set(job.command[0]) & set("\"'\\$"):
            raise GatewayError(f"systemd cannot run {job.command[0]}. Install under a path with no quote, \\ or $.")
        return render(
            "setup/systemd.service.j2",
            command=" ".join(_word(part.replace("$", "$$")) for part in job.command),
            environment=[_word(f"{key}={value}") for key, value in job.environment.items()],
            # These two are taken as they stand, with no quotes. The second is a glob pattern.
            folder=_literal(f"{job.folder}/" if str(job.folder).endswith((" ", "\\")) else str(job.folder)),
            secrets=job.secrets and _literal(re.sub(r"[\\*?\[{]", r"\\\g<0>", str(job.secrets))),
            user=job.user,
            writable=[_word(f"-{place}") for place in job.writable],  # With "-", it need not exist.
            restart_after=_RESTART_AFTER,
            stop_timeout=job.stop_timeout,
        )

    def place(self, name: str) -> Path:
        own = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "systemd/user"
        return (Path("/etc/systemd/system") if self.job.user else own) / f"{name}.service"

    def commands(self, name: str) -> list[str]:
        control, journal = (f"sudo {p}" if self.job.user else f"{p} --user" for p in ("systemctl", "journalctl"))
        linger = [] if self.job.user else ["loginctl enable-linger  # Keeps it running while you are logged out."]
        return [f"{control} daemon-reload", f"{control} enable --now {name}", *linger, f"{journal} -u {name} -f"]


@dataclass(frozen=True)
class Launchd:
    job: Launch

    def unit(self, name: str) -> str:
        job, command = self.job, list(self.job.command)
        if job.secrets:
            # launchd has no EnvironmentFile, and anyone can read a plist. The shell reads the file and then becomes
            # the gateway, which so gets SIGTERM itself. Paths are arguments: none is parsed as shell text.
            command = ["/bin/sh", "-c", 'set -a && . "$1" && shift && exec "$@"', "sh", str(job.secrets), *command]
        unit = {
            "Label": name,
            "ProgramArguments": command,
            "WorkingDirectory": str(job.folder),
            "EnvironmentVariables": job.environment,
            "RunAtLoad": True,
            "KeepAlive": {"SuccessfulExit": False},
            "ThrottleInterval": _RESTART_AFTER,
            "ExitTimeOut": job.stop_timeout,
            "StandardOutPath": str(self._log(name)),
            "StandardErrorPath": str(self._log(name)),
        }
        return plistlib.dumps(unit | ({"UserName": job.user} if job.user else {}), sort_keys=False).decode()

    def place(self, name: str) -> Path:
        folder = Path("/Library/LaunchDaemons") if self.job.user else Path.home() / "Library/LaunchAgents"
        return folder / f"{name}.plist"

    def warnings(self) -> list[str]:
        guarded = (Path.home() / name for name in ("Desktop", "Documents", "Downloads"))
        return [
            f"macOS keeps a service out of {place}, so it would not start. Move {self.job.folder} elsewhere."
            for place in guarded
            if self.job.folder.is_relative_to(place)
        ] + ["On a stop, launchd may give a running action only a minute. Its run then ends as unknown."]

    def commands(self, name: str) -> list[str]:
        start = "sudo launchctl bootstrap system" if self.job.user else "launchctl bootstrap gui/$(id -u)"
        return [f"{start} {shlex.quote(str(self.place(name)))}", shlex.join(["tail", "-f", str(self._log(name))])]

    def _log(self, name: str) -> Path:
        return self.job.folder / f"{name}.log"


def _literal(text: str) -> str:
    """systemd.unit(5): % begins a specifier."""
    return text.replace("%", "%%")


def _word(text: str) -> str:
    """systemd.syntax(7): one item, in double quotes if it needs them."""
    if not re.fullmatch(r"[\w./:=@+-]+", text):
        text = '"' + re.sub(r'["\\]', r"\\\g<0>", text) + '"'
    return _literal(text)
