"""Who is behind a chat address, by today's config."""

from gateway.channels.chat.ports import ChatProvider
from gateway.core.plan import Approver
from gateway.core.settings import Settings


def listed(settings: Settings, provider: ChatProvider) -> dict[str, Approver]:
    """The config's people on this chat, by address. Someone who is taken out of the config hears no more."""
    chatting = [name for name, one in settings.people.items() if one.emails and getattr(one, provider.name)]
    return {provider.address(person) or "": person for person in settings.approvers(tuple(chatting))}


def behind(settings: Settings, provider: ChatProvider, address: str) -> Approver | None:
    known = listed(settings, provider)
    return next((known[spelling] for spelling in provider.spellings(address) if spelling in known), None)


def user_behind(settings: Settings, provider: ChatProvider, address: str) -> Approver | None:
    """The person at this address, if that person is one of the assistant's users."""
    person = behind(settings, provider, address)
    return person if person and person.id in {user.id for user in settings.assistant_users} else None
