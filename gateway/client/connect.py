"""Choosing between the gateway on this machine and one behind GATEWAY_URL."""

import os
from pathlib import Path

from gateway.client import slim
from gateway.client.backend import Backend
from gateway.core.errors import ConfigError


def connect(
    config: Path | str | None = None, url: str | None = None, api_key: str | None = None, *, even_broken: bool = False
) -> Backend:
    """The local or remote gateway. Arguments win over the environment, where GATEWAY_URL wins over a config file."""
    if config and (url or api_key):
        raise ConfigError("Give either a config file, or a URL and an API key.")
    if not config and (url := url or os.environ.get("GATEWAY_URL")):
        from gateway.client.remote import Remote  # noqa: PLC0415 (httpx)

        return Remote(url, api_key or os.environ.get("GATEWAY_API_KEY", ""))
    if api_key:
        raise ConfigError("There is an API key but no URL. Pass `url`, or set GATEWAY_URL.")

    if slim.is_slim():
        raise slim.lacks("A gateway on this machine", "To reach one over HTTP, set GATEWAY_URL and GATEWAY_API_KEY.")
    from gateway.client.local import open_local  # noqa: PLC0415 (sqlite3, fcntl: an agent's machine may lack them)

    return open_local(config, even_broken=even_broken)
