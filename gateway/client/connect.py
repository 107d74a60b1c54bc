"""Choosing between the gateway on this machine and one behind GATEWAY_URL."""

from pathlib import Path

from gateway.client.backend import Backend


def connect(config: Path | str | None = None) -> Backend:
    from gateway.app import App
    from gateway.client.intake import local_user
    from gateway.client.local import Local

    return Local(App(config), local_user())
