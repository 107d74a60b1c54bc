"""Kinds of value that several sections share."""

import ipaddress
import os.path
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _from_config_folder(path: Path, info: ValidationInfo) -> Path:
    assert info.context is not None, "settings are validated with the path of their file"
    return Path(info.context["path"]).parent / os.path.expanduser(path)  # noqa: PTH111 (pathlib raises on "~nobody")


def _no_shell(value: object) -> object:
    if isinstance(value, str):
        raise ValueError('must be a list, such as ["./script.sh", "argument"]: no shell reads it')
    return value


ConfigPath = Annotated[Path, AfterValidator(_from_config_folder)]
Command = Annotated[tuple[str, ...], BeforeValidator(_no_shell), Field(min_length=1)]
