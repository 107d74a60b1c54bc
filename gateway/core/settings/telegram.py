"""[telegram]: a bot that the gateway polls, so that it needs no public address."""

from gateway.core.settings.types import PrivateUrl, VariableName
from gateway.core.validation import Strict


class TelegramSettings(Strict):
    token_env: VariableName = "TELEGRAM_TOKEN"
    api_url: PrivateUrl = "https://api.telegram.org"
