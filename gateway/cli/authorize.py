"""`authorize`: OAuth consent for the mailbox."""

import threading
import webbrowser
from functools import partial
from typing import Annotated

import typer

from gateway.cli.common import ConfigOption, say
from gateway.config import find_config, load_settings
from gateway.core.errors import ConfigError
from gateway.core.settings import Settings
from gateway.mail.token_file import TokenFile


def authorize(
    config: ConfigOption = None,
    again: Annotated[bool, typer.Option("--again", help="Ask even if the present consent works.")] = False,
    labels: Annotated[
        bool, typer.Option(help="Gmail: also ask for gmail.modify, to label previews and keep notes.")
    ] = True,
    browser: Annotated[bool, typer.Option(help="Open the address in a browser.")] = True,
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The local port for the browser's answer, to forward by SSH.")
    ] = 0,
    device_code: Annotated[
        bool, typer.Option("--device-code", help="Microsoft: enter a code on another device. Often blocked.")
    ] = False,
) -> None:
    """Let the gateway use a Gmail or Microsoft 365 mailbox through OAuth."""
    from gateway.mail.account import account_advice  # noqa: PLC0415 (imapclient)

    settings = load_settings(find_config(config))
    mailbox = settings.mailbox
    if mailbox.auth != "oauth":
        raise ConfigError('This mailbox logs in with a password. To use OAuth, set auth = "oauth" in [mailbox].')
    if device_code and mailbox.provider != "microsoft":
        raise ConfigError("--device-code is only for Microsoft. On a machine with no browser, see --port.")
    labels = labels and mailbox.files_mail
    advice = account_advice(settings)
    lacking = any(
        item.status == "failure" or (labels and (item.status, item.check) == ("warning", "labels")) for item in advice
    )
    asks = (again or lacking) and not mailbox.client_secret_env
    if mailbox.client_secret_env:
        say("An application with a client secret signs in by itself: there is nobody to ask.")
    elif asks:
        _ask(settings, labels=labels, browser=browser, port=port, device_code=device_code)
        advice = account_advice(settings)
    else:
        say("The gateway already has consent. To ask anew, add --again.")
    for item in advice:
        if item.status == "failure":
            raise ConfigError(f"{item.detail} {item.remedy}")
        say(f"{item.detail} {item.remedy}".strip())
    if mailbox.provider == "microsoft":
        from gateway.mail.microsoft import MicrosoftLogin  # noqa: PLC0415 (msal)

        if not asks:  # New consent is tried before it is kept.
            MicrosoftLogin(settings).try_mailbox()
        say(f"Reading and sending work: a test mail went to {mailbox.address}.")


def _ask(settings: Settings, *, labels: bool, browser: bool, port: int, device_code: bool) -> None:
    show = say if device_code else partial(_show_address, browser=browser)
    if settings.mailbox.uses_gmail_api:
        from gateway.mail.gmail.consent import ask_consent  # noqa: PLC0415 (google-auth)

        ask_consent(settings, show, labels=labels, port=port)
    else:
        from gateway.mail.microsoft import MicrosoftLogin  # noqa: PLC0415 (msal)

        MicrosoftLogin(settings).ask_consent(show, port=port, device_code=device_code)
    say(f"Consent is kept in {TokenFile(settings).path}, which only you can read.")


def _show_address(url: str, *, browser: bool) -> None:
    say(f"Open this address in a browser on this machine, and allow access:\n\n{url}\n")
    if browser:  # Some browsers return only when they are closed, and we must be listening by then.
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
