"""[http]: the agents' API. Without this section no port is opened."""

import re
from typing import Annotated, Self

from pydantic import BeforeValidator, model_validator

from gateway.core.settings.types import ConfigPath
from gateway.core.validation import Strict

_LISTEN = re.compile(r"(?:\[(?P<v6>[0-9a-fA-F:.]+)\]:|(?P<host>[a-zA-Z0-9.-]+):|:)?(?P<port>[0-9]{1,5})")


def _host_and_port(value: object) -> tuple[str, int]:
    """A port alone stays on loopback: other machines get in only when an address says so."""
    match = _LISTEN.fullmatch(str(value).strip())
    if not match or not 0 < int(match["port"]) < 65536:
        raise ValueError('write a port, or an address and a port, such as "127.0.0.1:8470"')
    return match["v6"] or match["host"] or "127.0.0.1", int(match["port"])


class HttpSettings(Strict):
    listen: Annotated[tuple[str, int], BeforeValidator(_host_and_port)] = ("127.0.0.1", 8470)
    tls_cert: ConfigPath | None = None
    tls_key: ConfigPath | None = None

    @model_validator(mode="after")
    def _whole_pair(self) -> Self:
        if (self.tls_cert is None) != (self.tls_key is None):
            raise ValueError("`tls_cert` and `tls_key` go together")
        return self
