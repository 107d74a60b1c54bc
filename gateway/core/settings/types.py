"""Kinds of value that several sections share."""

import ipaddress
import os.path
import re
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def host_and_port(text: str, problem: str, *, host: str = "", port: int = 0) -> tuple[str, int]:
    """Reads "host:port" or "[::1]:port". A part may be left out if it has a default. Raises ValueError(problem)."""
    if found := re.fullmatch(r"(?:\[([0-9a-fA-F:.]+)\]|([\w.-]+))?(?::([0-9]{1,5}))?", text):
        host, port = found[1] or found[2] or host, int(found[3] or port)
    if not (found and host and 0 < port < 65536):
        raise ValueError(problem)
    return host, port


def keeps_secrets(url: str) -> bool:
    """Whether a secret may be sent to this URL: HTTPS anywhere, or HTTP on loopback."""
    try:
        parts = urlsplit(url)
        if not parts.hostname or parts.port == 0:
            return False
    except ValueError:
        return False
    return parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.hostname))


def _private_url(url: str) -> str:
    if not keeps_secrets(url):
        raise ValueError("must be an https:// address, since secrets go there; http:// is only for this machine")
    return url.rstrip("/")


def _variable_name(name: str) -> str:
    """Refuse what is no variable's name. Errors quote the name, and would print a secret that was pasted there."""
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,63}", name):
        raise ValueError("must be the name of an environment variable, not the secret itself")
    return name


def _from_config_folder(path: Path, info: ValidationInfo) -> Path:
    assert info.context is not None, "settings are validated with the path of their file"
    return Path(info.context["path"]).parent / os.path.expanduser(path)  # noqa: PTH111 (pathlib raises on "~nobody")


def _no_shell(value: object) -> object:
    if isinstance(value, str):
        raise ValueError('must be a list, such as ["./script.sh", "argument"]: no shell reads it')
    return value


ConfigPath = Annotated[Path, AfterValidator(_from_config_folder)]
Command = Annotated[tuple[str, ...], BeforeValidator(_no_shell), Field(min_length=1)]
PrivateUrl = Annotated[str, AfterValidator(_private_url)]
VariableName = Annotated[str, AfterValidator(_variable_name)]
