"""[http] and [smtp]: the agents' API, and the port that takes their mail. Without its section, neither is opened."""

from typing import Annotated, Self

from pydantic import BeforeValidator, model_validator

from gateway.core.settings.types import ConfigPath, host_and_port, is_loopback
from gateway.core.validation import Strict


def _host_and_port(value: object) -> tuple[str, int]:
    """Read `listen`. A port alone stays on loopback: other machines get in only when an address says so."""
    text, problem = str(value).strip(), 'write a port, or an address and a port, such as "127.0.0.1:8470"'
    return host_and_port(f":{text}" if text.isdecimal() else text, problem, host="127.0.0.1")


Endpoint = Annotated[tuple[str, int], BeforeValidator(_host_and_port)]


class Listener(Strict):
    tls_cert: ConfigPath | None = None
    """A PEM certificate, for listening beyond loopback."""
    tls_key: ConfigPath | None = None
    """Its private key."""

    @model_validator(mode="after")
    def _whole_pair(self) -> Self:
        if (self.tls_cert is None) != (self.tls_key is None):
            raise ValueError("`tls_cert` and `tls_key` go together")
        return self


class HttpSettings(Listener):
    listen: Endpoint = ("127.0.0.1", 8470)
    """A port alone stays on loopback. Beyond it, set `tls_cert` or put a TLS proxy in front."""


class SmtpSettings(Listener):
    listen: Endpoint = ("127.0.0.1", 2525)
    """A port alone stays on loopback. Beyond it, STARTTLS is required."""
    scope: str
    """The `send_email` scope in which each mail is proposed."""

    @property
    def is_local(self) -> bool:
        return is_loopback(self.listen[0])

    @model_validator(mode="after")
    def _keeps_keys(self) -> Self:
        if not (self.is_local or self.tls_cert):
            raise ValueError("beyond loopback it needs `tls_cert` and `tls_key`, since API keys go there")
        return self
