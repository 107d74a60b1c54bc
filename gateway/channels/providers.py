"""The one table of chat providers. It stands below `app`, since `verify` needs it with no config."""

from gateway.channels.bridge.provider import Bridge
from gateway.channels.chat.ports import ChatProvider
from gateway.channels.telegram.provider import Telegram
from gateway.channels.whatsapp.provider import WhatsApp
from gateway.flow.ports import Context

CHAT_PROVIDERS: dict[str, type[ChatProvider]] = {WhatsApp.name: WhatsApp, Bridge.name: Bridge, Telegram.name: Telegram}


def chat_providers(context: Context) -> list[ChatProvider]:
    """The chat providers that have a section in the config."""
    settings = context.settings
    return [provider(context) for name, provider in CHAT_PROVIDERS.items() if getattr(settings, name)]


def removed_providers(context: Context) -> list[ChatProvider]:
    """The chat providers that were once in use, and have been taken out of the config."""
    settings = context.settings
    absent = (provider for name, provider in CHAT_PROVIDERS.items() if not getattr(settings, name))
    return [provider(context) for provider in absent if (context.store.state / provider.spool).exists()]
