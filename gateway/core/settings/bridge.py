"""[bridge]: any chat, through a program of the user's that sends, and a route at which it hands back."""

from gateway.core.settings.http import Endpoint
from gateway.core.settings.types import Command, VariableName
from gateway.core.validation import Strict


class BridgeSettings(Strict):
    send_command: Command
    """Sends one message. It runs in the config's folder, without the gateway's secrets."""
    secret_env: VariableName = "GATEWAY_BRIDGE_SECRET"
    """Holds the secret for `POST /v1/bridge`. `serve` does not start without it, or if it is an agent's key."""
    listen: Endpoint | None = None
    """Where that route is. Without it, where the agents' API is, or would be."""
