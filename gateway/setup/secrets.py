"""Which secrets an installation cannot do without."""

from gateway.core.settings import Settings
from gateway.core.settings.mailbox import Login


def password_logins(settings: Settings) -> list[Login]:
    mailbox = settings.mailbox
    return [login for login in (mailbox if mailbox.auth == "password" else None, mailbox.relay) if login]


def required_variables(settings: Settings) -> set[str]:
    """The secret variables that must be set. The assistant's key counts only if the assistant is used."""
    return settings.secret_names - (set() if uses_assistant(settings) else {settings.assistant.api_key_env})


def uses_assistant(settings: Settings) -> bool:
    return "assistant" in settings.model_fields_set


def uses_keyring(settings: Settings) -> bool:
    return any(not (login.password_env or login.password_command) for login in password_logins(settings))
