"""[bridge]: any chat, through a program of the user's that sends, and a route at which it hands back."""

from gateway.core.settings.http import Endpoint
from gateway.core.settings.types import Command, VariableName
from gateway.core.validation import Strict


class BridgeSettings(Strict):
    send_command: Command
    secret_env: VariableName = "GATEWAY_BRIDGE_SECRET"
    listen: Endpoint | None = None  # Without it, where the agents' API is, or would be.
