"""The account: its secrets, its logins, and what a reply's sender is proven by. No mail is sent or changed."""

from collections import deque
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

from gateway.app import App
from gateway.core.findings import Finding, ok, warning
from gateway.core.jsontext import Json
from gateway.core.settings import Settings
from gateway.core.settings.providers import is_personal
from gateway.mail.auth.domains import aligned, domain_of
from gateway.mail.passwords import Password
from gateway.mail.ports import SHUT, UNFETCHED, Mailbox
from gateway.setup.check_scopes import check_private
from gateway.setup.secrets import password_logins


def check_passwords(settings: Settings) -> Iterator[Finding]:
    for login in password_logins(settings):
        password = Password.of(login, settings)
        password.secret()
        yield ok("secrets", f"The password of {password.username} comes from {password.source}.")
        match login.password_command:
            case (program, file) if Path(program).name == "cat":
                yield from check_private("secrets", settings.folder / file)


def check_reading(app: App) -> Iterator[Finding]:
    cursor = end_of(app.mailbox, everywhere=True)
    mailbox = app.settings.mailbox
    way = "the Gmail API" if mailbox.uses_gmail_api else f"IMAP at {mailbox.imap_server}"
    yield ok("reading", f"Logged in to {way}, and can read the mailbox.")
    for unread in cursor.get(UNFETCHED, {}).values():
        yield warning("folders", f"{unread['detail']} Until it does, nothing starts.", unread.get("remedy", ""))
    if shut := cursor.get(SHUT):
        detail = f"The account may not open {', '.join(shut)}, so a stop that is filed there is not heard."
        yield warning("folders", detail, "If no reply can be there, name them in mailbox.skip_folders.")


def check_sending(app: App) -> Iterator[Finding]:
    with app.transport.open():
        mailbox = app.settings.mailbox
    way = mailbox.sending_api or f"SMTP at {mailbox.smtp_server}"
    yield ok("sending", f"{way} is ready for mail. None was sent.")


def check_senders(settings: Settings) -> Iterator[Finding]:
    mailbox = settings.mailbox
    if mailbox.accept_unauthenticated:
        yield warning(
            "senders",
            "accept_unauthenticated is on: anyone who sees a request can approve it with a forged From.",
            "Remove it. `gateway doctor --round-trip` then shows what your server needs instead.",
        )
    elif receiver := mailbox.authserv_id or mailbox.provider:
        inside = ", Exchange's mark on a colleague's mail" if mailbox.trust_exchange_internal else ""
        yield ok("senders", f"A sender is proven by the Authentication-Results of {receiver}{inside}, or by DKIM.")
    else:
        yield warning(
            "senders",
            "There is no authserv_id, so a reply counts only with a DKIM signature of the approver's own domain, "
            "whose key the gateway looks up in DNS.",
            "`gateway doctor --round-trip` shows whether that holds, and if not, which authserv_id to set.",
        )
    yield from _check_colleagues(settings)
    yield from _check_same_account(settings)


def end_of(mailbox: Mailbox, *, everywhere: bool = False) -> Json:
    """A cursor past all present mail. Nothing is dated next week, so no header or body is fetched."""
    news = mailbox.news(
        {}, lambda: datetime.now(UTC) + timedelta(weeks=1), lambda headers: False, everywhere=everywhere
    )
    deque(news.mail, maxlen=0)
    return news.cursor


def _check_colleagues(settings: Settings) -> Iterator[Finding]:
    mailbox = settings.mailbox
    is_settled = mailbox.trust_exchange_internal or mailbox.accept_unauthenticated
    if mailbox.provider != "microsoft" or is_settled or is_personal(mailbox.address):
        return
    ours = [domain_of(name) for name in (mailbox.address, mailbox.username or "", mailbox.tenant)]
    emails = (email for person in settings.everyone_asked for email in person.emails)
    if inside := [email for email in emails if any(aligned(domain_of(email), domain) for domain in ours)]:
        yield warning(
            "colleagues",
            f"Replies from {', '.join(inside)} would be refused: mail within a Microsoft 365 organisation is unsigned.",
            "Set trust_exchange_internal = true in [mailbox], to trust Exchange's own mark on a colleague's mail.",
        )


def _check_same_account(settings: Settings) -> Iterator[Finding]:
    if all(settings.mailbox.addresses.isdisjoint(person.emails) for person in settings.everyone_asked):
        return
    yield warning(
        "same_account",
        "The gateway's own account is an approver. Whatever can send from it can approve, an agent that can read "
        "its password or token included.",
        "To keep the two apart, give the gateway a mailbox of its own.",
    )
    if settings.mailbox.provider != "gmail":
        detail = "Outside Gmail, a reply to oneself is often neither signed nor checked, and is then refused."
        yield warning("same_account", detail, "`gateway doctor --round-trip` tries it with a real reply.")
