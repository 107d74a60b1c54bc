"""Which secrets an installation cannot do without."""

from gateway.core.settings import Settings
from gateway.core.settings.mailbox import Login


def password_logins(settings: Settings) -> list[Login]:
    mailbox = settings.mailbox
    return [login for login in (mailbox if mailbox.auth == "password" else None, mailbox.relay) if login]


def required_variables(settings: Settings) -> set[str]:
    return settings.secret_variables


def uses_keyring(settings: Settings) -> bool:
    return any(not (login.password_env or login.password_command) for login in password_logins(settings))
