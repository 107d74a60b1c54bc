"""An `http` scope's URL and headers: what the operator may write, and how a payload and secrets fill the gaps."""

import re
import unicodedata
from collections.abc import Mapping
from urllib.parse import quote, urlsplit

from gateway.core.errors import ConfigError, ProposalError
from gateway.core.jsontext import Json
from gateway.core.secret_shapes import is_secret_name
from gateway.core.settings.types import keeps_secrets
from gateway.core.text import visible

FIELD = re.compile(r"\{([A-Za-z_][\w-]*)\}")
VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")

_SEGMENT_CHARS = 200
# Escaping these is not enough: many servers decode a path before they split it, and some decode it twice.
_STEERS = re.compile(r"[/\\%?#;\t\r\n]|\A[\s.]*\Z")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_OURS = ("host", "content-length", "transfer-encoding", "connection", "accept-encoding", "idempotency-key")


def usable_url(url: str) -> str:
    if "${" in url:
        raise ValueError("cannot take a variable, since the request shows the URL; put secrets in `headers`")
    if not re.fullmatch(r"[!-~]+", url) or "#" in url:
        raise ValueError("must be ASCII, with no space and no #")
    if not keeps_secrets(url):
        raise ValueError("must be an https:// address, since secrets go there; http:// is only for this machine")
    parts = urlsplit(url)
    if "@" in parts.netloc:
        raise ValueError("must have no login in it; put secrets in `headers`")
    if re.search("[{}]", parts.netloc + FIELD.sub("x", parts.path) + parts.query) or re.search(r"%.?\{", parts.path):
        raise ValueError("can take a payload field only in its path, written as in /orders/{order}/refunds")
    return url


def usable_headers(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not (_HEADER_NAME.fullmatch(name) and _is_one_line(value)):
            raise ValueError("each must be a header's name, with one line of ASCII as its value")
        if name.lower() in _OURS:
            raise ValueError(f"the gateway sets {name} itself")
        if "${" in VARIABLE.sub("", value) or (is_secret_name(name) and not VARIABLE.search(value)):
            raise ValueError(f"{name}: write a secret as ${{NAME}}, and put its value in the `env_file`")
    return headers


def final_url(pattern: str, payload: Json) -> str:
    """The URL for a payload. Each value stays within its own segment of the path, or is refused."""

    def segment(field: re.Match[str]) -> str:
        if type(value := payload.get(name := field[1])) not in (str, int):
            raise ProposalError(f"The scope's URL needs payload.{name}, as a string or a whole number.", field=name)
        text = str(value)
        if len(text) > _SEGMENT_CHARS or visible(text) != text or _STEERS.search(unicodedata.normalize("NFKC", text)):
            raise ProposalError(
                f"payload.{name} is part of the URL. It must have 1 to {_SEGMENT_CHARS} visible characters, "
                "not only dots, and none of / \\ % ? # ;",
                field=name,
            )
        return quote(text, safe="")

    return FIELD.sub(segment, pattern)


def final_headers(headers: Mapping[str, str], variables: Mapping[str, str]) -> dict[str, str]:
    """The headers with their secrets. No error quotes a value."""

    def value_of(variable: re.Match[str]) -> str:
        if not (value := variables.get(variable[1], "")) or not _is_one_line(value):
            raise ConfigError(f"The scope's `headers` need {variable[1]}. Set it in its `env_file`, as one ASCII line.")
        return value

    return {name: VARIABLE.sub(value_of, value) for name, value in headers.items()}


def _is_one_line(value: str) -> bool:
    return value.isascii() and value.isprintable()
