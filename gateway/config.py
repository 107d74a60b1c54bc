"""Finding and reading gateway.toml, and the secrets that it names."""

import logging
import os
import re
import tomllib
from contextlib import suppress
from pathlib import Path

import platformdirs
from pydantic import ValidationError

from gateway.core import limits, masking
from gateway.core.errors import BrokenConfig, ConfigError
from gateway.core.settings import Settings
from gateway.core.text import decode, one_line
from gateway.core.validation import UnknownKey, explain

log = logging.getLogger(__name__)

FILE_NAME = "gateway.toml"
_SECTIONS = {"mailbox", "people", "groups", "scopes", "assistant", "whatsapp", "bridge", "telegram", "http"}


def user_config() -> Path:
    return platformdirs.user_config_path("gateway") / FILE_NAME


def find_config(given: Path | str | None = None) -> Path:
    if named := given or os.environ.get("GATEWAY_CONFIG"):
        return Path(os.path.expanduser(named)).absolute()  # noqa: PTH111 (pathlib raises on "~nobody")
    if (here := Path.cwd() / FILE_NAME).exists():
        return here
    if user_config().exists():
        return user_config()
    if os.environ.get("GATEWAY_URL"):
        raise ConfigError(f"This does not work through GATEWAY_URL. Run it where the gateway's {FILE_NAME} is.")
    raise ConfigError(
        f"There is no {FILE_NAME} here or in {user_config().parent}. Run `gateway init`, or pass --config."
    )


def load_settings(path: Path) -> Settings:
    try:
        with path.open("rb") as file:
            data = file.read(limits.CONFIG_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}. Check the path, or run `gateway init`.") from None
    if len(data) > limits.CONFIG_BYTES:
        raise ConfigError(f"{path} is larger than {limits.in_words(limits.CONFIG_BYTES)}, so it is no config file.")
    try:
        text = decode(data).replace("\r\n", "\n").replace("\r", "\n")
        return Settings.model_validate(tomllib.loads(text), context={"path": path})
    except ValidationError as error:
        raise ConfigError(f"{path}: {_misplaced(error) or explain(error)}") from None
    except tomllib.TOMLDecodeError as error:
        hint = " It has curly quotes or no-break spaces: retype them." if set("“”\u00a0") & set(text) else ""
        raise ConfigError(f"{path} is not valid TOML: {error}.{hint}") from None
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path}: {error}.") from None


def secret_in(variable: str) -> str:
    """A secret: the variable's value, or else that of the file which VARIABLE_FILE names. Empty if neither is set."""
    if (value := os.environ.get(variable, "")) or not (path := os.environ.get(f"{variable}_FILE")):
        return value
    try:
        with Path(path).open("rb") as file:
            data = file.read(limits.SECRET_BYTES + 1)
    except OSError as error:
        raise ConfigError(
            f"Cannot read the file in {variable}_FILE: {error.strerror}. Check its path and owner."
        ) from None
    if len(data) > limits.SECRET_BYTES or b"\0" in data:
        raise ConfigError(f"The file in {variable}_FILE is no text of up to {limits.in_words(limits.SECRET_BYTES)}.")
    value = os.fsdecode(data).removeprefix("\ufeff").rstrip("\r\n")
    masking.learn({f"{variable}_SECRET": value.strip()})
    return value


def is_set(variable: str) -> bool:
    return bool(secret_in(variable).strip())


def _misplaced(error: ValidationError) -> str | None:
    """A hint if the error is a top-level key inside a section, as when a key is added at the file's end."""
    first = error.errors()[0]
    cause = first.get("ctx", {}).get("error")
    if first["loc"] and isinstance(cause, UnknownKey) and cause.key in Settings.model_fields.keys() - _SECTIONS:
        section = one_line(".".join(map(str, first["loc"])))
        return f"{cause.key!r} is under [{section}], but is a top-level key. Move it above the first [section]."
    return None


def _runs_named_in(path: Path) -> Path | None:
    """The runs folder by the config's `runs` line alone, whatever the other lines say."""
    with suppress(OSError, ValueError, TypeError, RecursionError), path.open("rb") as file:
        top = re.split(r"(?m)^[ \t]*\[", decode(file.read(limits.CONFIG_BYTES + 1)))[0]
        lines = [line for line in top.splitlines() if re.match(r"""\s*["']?runs\b""", line)]
        named = tomllib.loads("\n".join(lines)).get("runs", "runs")
        return path.parent / str(os.path.expanduser(named))  # noqa: PTH111 (pathlib raises on "~nobody")
    return None


class Config:
    """The settings as the file has them now. Removing an approver must not wait for a restart."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._loaded: tuple[object, Settings] | None = None

    def current(self) -> Settings:
        """Raises BrokenConfig while the file is broken, so that nothing runs under rules that may be outdated."""
        version = self._version()
        if self._loaded is None or version != self._loaded[0]:
            try:
                self._loaded = (version, load_settings(self.path))
            except ConfigError as error:
                raise BrokenConfig(str(error)) from None
        return self._loaded[1]

    def runs_even_if_broken(self) -> Path:
        """The runs folder, even if the rest of the config is broken. Raises ConfigError if the folder is in doubt."""
        try:
            return self.current().runs
        except ConfigError as error:
            named = _runs_named_in(self.path)
            if not (named and (named / ".state").is_dir()):
                raise
            log.warning("%s Going on with the runs in %s.", str(error).rstrip(".?") + ".", named)
            return named

    def _version(self) -> tuple[int, int, int] | None:
        try:
            status = self.path.stat()
        except OSError:
            return None
        return status.st_ino, status.st_ctime_ns, status.st_size
