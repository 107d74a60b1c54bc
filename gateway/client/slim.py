"""The slim distribution is this same source, with only the libraries that an agent needs to reach the HTTP API."""

from importlib.metadata import distributions

from gateway.core.errors import ConfigError

FULL, SLIM = "email-approval-gateway", "email-approval-gateway-slim"


def is_slim() -> bool:
    return any(True for _ in distributions(name=SLIM)) and not any(True for _ in distributions(name=FULL))


def lacks(what: str, otherwise: str = "") -> ConfigError:
    remedy = f"uninstall {SLIM}, and install the gateway's checkout or wheel"
    return ConfigError(f"{what} needs the full install: {remedy}. {otherwise}".strip())
