"""Trying the password before `init` writes it down, and finding an SMTP port that this network lets through."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace

from gateway.config import secret_in
from gateway.core.errors import ConfigError, GatewayError, Unavailable
from gateway.core.settings import Settings
from gateway.core.settings.mailbox import MailboxSettings
from gateway.mail.imap_connection import Connection
from gateway.mail.smtp import Smtp
from gateway.setup.interview import Answers, Flags
from gateway.setup.questions import Questions

OTHER_PORT = {465: "smtp://{host}:587", 587: "smtps://{host}:465"}  # Many networks block one of the two.
_MOST_TRIES = 3


@dataclass
class _Typed:
    """A password that is not kept anywhere yet."""

    username: str
    password: str
    was_refused: bool = False
    is_oauth: bool = False

    def secret(self) -> str:
        return self.password

    def refused(self) -> str:
        self.was_refused = True
        return "Gmail, iCloud and Fastmail need an app password."


def tried(answers: Answers, settings: Settings, flags: Flags, tell: Callable[[str], None]) -> Answers:
    """The answers, with a password and a port that work. A server that cannot be reached is only reported."""
    # A variable that nobody named may hold the password of another account.
    password = answers.password or secret_in(flags.password_env or "")
    questions, mailbox = Questions(prefer_defaults=False), settings.mailbox
    for left in reversed(range(_MOST_TRIES if password else 0)):
        login = _Typed(mailbox.login, password or "")
        try:
            with closing(Connection(mailbox, login)) as imap, imap.use():
                smtp = _working_smtp(mailbox, login)
        except (ConfigError, Unavailable) as error:
            if not login.was_refused:
                tell(f"The account could not be tried in full. {error}")
                break
            if not (left and answers.password and questions.at_terminal):
                raise GatewayError(f"{error} Nothing was written.") from None
            tell(str(error))
            answers = replace(answers, password=(password := questions.ask_secret("Password")))
        else:
            tell(f"The password works, for reading and for sending through {smtp}.")
            return answers if smtp == mailbox.smtp else replace(answers, mailbox={**answers.mailbox, "smtp": smtp})
    return answers


def _working_smtp(mailbox: MailboxSettings, login: _Typed) -> str:
    server = mailbox.smtp_server
    try:
        with Smtp(mailbox, login).open():
            return mailbox.smtp
    except Unavailable:
        if server.port not in OTHER_PORT:
            raise
    other = OTHER_PORT[server.port].format(host=f"[{server.host}]" if ":" in server.host else server.host)
    with Smtp(mailbox.model_copy(update={"smtp": other}), login).open():
        return other
