"""[telegram]: a bot that the gateway polls, so that it needs no public address."""

from gateway.core.settings.types import PrivateUrl, VariableName
from gateway.core.validation import Strict


class TelegramSettings(Strict):
    token_env: VariableName = "TELEGRAM_TOKEN"
    """Holds the bot's token. Agents do not need it while `serve` runs."""
    api_url: PrivateUrl = "https://api.telegram.org"
    """Where the Bot API is."""
