"""What `gateway init` needs to know. The provider comes from the address or from the person, never from the network."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from zoneinfo import available_timezones

from gateway.core.errors import GatewayError
from gateway.core.settings.mailbox import Server
from gateway.core.settings.providers import PROVIDERS, is_personal, provider_of
from gateway.core.validation import parse_address, parse_addresses
from gateway.mail.auth.domains import aligned, domain_of
from gateway.setup.questions import Questions, one_of, parsed

APP_PASSWORDS = {
    "gmail": "Turn on 2-Step Verification, then make an app password at https://myaccount.google.com/apppasswords. "
    "It lasts; the OAuth tokens of an app in Testing die after 7 days.",
    "fastmail": "Make an app password for IMAP and SMTP in Fastmail's settings, under Privacy & Security.",
    "icloud": "Make an app-specific password at https://account.apple.com.",
}
_NO_NAME = "-"
_NAME_CHARS = 100
_ENTRA = (
    "Microsoft takes no password over IMAP, so the gateway uses OAuth. Register an app at https://entra.microsoft.com, "
    "add http://localhost as its redirect URI for desktop applications, "
    "and give it the permissions IMAP.AccessAsUser.All and Mail.Send (for a shared mailbox, Mail.Send.Shared)."
)


@dataclass(frozen=True)
class Flags:
    """Answers that came on the command line."""

    address: str | None = None
    name: str | None = None
    approver: Sequence[str] | None = None
    provider: str | None = None
    imap: str | None = None
    smtp: str | None = None
    language: str | None = None
    password_store: str | None = None
    password_env: str | None = None
    client_id: str | None = None
    tenant: str | None = None
    colleagues: bool | None = None
    username: str | None = None
    authserv_id: str | None = None
    ca_file: Path | None = None
    dns_server: str | None = None
    assistant: bool = False
    ask_address: str | None = None
    timezone: str | None = None
    contact: Sequence[str] | None = None
    offline: bool = False


@dataclass(frozen=True)
class Answers:
    mailbox: Mapping[str, str | bool]  # As [mailbox] has them.
    approvers: list[str]
    language: str
    password_store: str | None = None  # None with OAuth.
    password: str | None = field(default=None, repr=False)
    ask_address: str | None = None
    timezone: str | None = None
    contacts: Mapping[str, list[str]] = field(default_factory=dict)  # Addresses, by name.


def interview(flags: Flags, tell: Callable[[str], None]) -> Answers:
    questions = Questions(prefer_defaults=bool(flags.address and flags.approver))
    explain = tell if questions.at_terminal else lambda text: None
    mailbox = _account(flags, questions)
    question = "Who approves (one address, or several with commas)"
    lists = [parsed("--approver", entry, _addresses) for entry in flags.approver or ()]
    approvers = " ".join(lists) or questions.ask("--approver", None, question, _addresses, default=mailbox["address"])
    language = questions.ask(
        "--language", flags.language, "Language of the mails, en or es", one_of("en", "es"), default="en"
    )
    if flags.name or questions.at_terminal:
        question = "Your name, under which your mail goes out"
        if name := questions.ask("--name", flags.name, question, _name, default=_NO_NAME).removeprefix(_NO_NAME):
            mailbox["owner"] = name
    ask_address, timezone = _assistant(flags, questions, mailbox["address"])
    contacts: dict[str, list[str]] = {}
    for entry in flags.contact or ():
        contacts.setdefault(_name_in(entry), []).append(parsed("--contact", entry, parse_address))
    people = list(dict.fromkeys(approvers.split()))
    if mailbox.get("provider") == "gmail" and mailbox["address"] in people and "+" not in mailbox["address"]:
        # Then no mail that is for the account's owner can be taken for a stop.
        mailbox["address"] = mailbox["address"].replace("@", "+approvals@")
        tell(f"The account is also an approver's own, so the gateway gets the address {mailbox['address']}.")
    answers = partial(Answers, mailbox, people, language, ask_address=ask_address, timezone=timezone, contacts=contacts)

    provider = mailbox.get("provider", "")
    if provider == "microsoft":
        if flags.password_store or flags.password_env:
            raise GatewayError("Microsoft takes no password over IMAP. Pass --client-id instead, for OAuth.")
        explain(_ENTRA)
        client_id = questions.ask("--client-id", flags.client_id, "The app's application (client) id")
        mailbox |= {"auth": "oauth", "client_id": client_id} | ({"tenant": flags.tenant} if flags.tenant else {})
        mailbox |= {} if flags.smtp else {"send_with": "graph"}
        if _are_colleagues(flags, questions, mailbox["address"], approvers.split()):
            return replace(answers(), mailbox={**mailbox, "trust_exchange_internal": True})
        return answers()
    if flags.client_id or flags.tenant or flags.colleagues:
        raise GatewayError(
            "--client-id, --tenant and --colleagues are for Microsoft. Leave them out, or pass --provider microsoft."
        )
    if provider in APP_PASSWORDS:
        explain(APP_PASSWORDS[provider])
    store = _password_store(flags, questions)
    if store == "env":
        mailbox["password_env"] = parsed("--password-env", flags.password_env or "GATEWAY_PASSWORD", _variable)
        return answers(store)
    return answers(store, questions.ask_secret("App password" if provider else "Password"))


def _account(flags: Flags, questions: Questions) -> dict[str, str]:
    address = questions.ask("--address", flags.address, "Mail address that the gateway sends from", parse_address)
    known = None if flags.provider else provider_of(address, flags.imap or "") or (flags.imap and "other")
    provider = known or questions.ask(
        "--provider, or --imap and --smtp" if flags.provider is None else "--provider",
        flags.provider,
        f"Who hosts {address.partition('@')[2]}: gmail (Workspace too), microsoft, fastmail, icloud or other",
        one_of(*PROVIDERS, "other"),
    )
    mailbox = {"address": address} | ({} if provider == "other" else {"provider": provider})
    for protocol, given in (("imap", flags.imap), ("smtp", flags.smtp)):
        if given or provider == "other":
            question = f"{protocol.upper()} server, such as {protocol}.example.org"
            mailbox[protocol] = questions.ask(f"--{protocol}", given, question, partial(_server, protocol))
    further = {
        "username": flags.username,
        "authserv_id": flags.authserv_id,
        "ca_file": flags.ca_file and flags.ca_file.absolute(),  # In the config, a relative path starts at the file.
        "dns_server": flags.dns_server,
    }
    return mailbox | {key: str(value) for key, value in further.items() if value}


def _assistant(flags: Flags, questions: Questions, address: str) -> tuple[str | None, str | None]:
    """Ask for the assistant's address, and for the time zone without which "tomorrow at 9" means nothing."""
    if not (flags.assistant or flags.ask_address):
        return None, flags.timezone and parsed("--timezone", flags.timezone, _zone)
    plus = re.sub(r"(\+.*)?@", "+assistant@", address, count=1)
    question = "Address at which to write to the assistant; it must reach this mailbox"
    ask_address = questions.ask("--ask-address", flags.ask_address, question, parse_address, default=plus)
    here = str(Path("/etc/localtime").resolve()).partition("zoneinfo/")[2]
    default = here if "/" in here and not here.startswith("Etc/") else None  # A server's UTC is nobody's own time.
    question = "Your time zone, such as America/Argentina/Buenos_Aires"
    return ask_address, questions.ask("--timezone", flags.timezone, question, _zone, default=default)


def _name(answer: str) -> str:
    if len(answer) > _NAME_CHARS or not answer.isprintable():
        raise ValueError(f"give a name of at most {_NAME_CHARS} characters, on one line")
    return answer


def _zone(answer: str) -> str:
    zones = {zone.casefold(): zone for zone in available_timezones()}
    if (name := answer.replace(" ", "_").casefold()) not in zones:
        near = sorted(zone for key, zone in zones.items() if key.endswith(f"/{name}")) or ["Europe/Madrid"]
        raise ValueError(f"{answer[:40]!r} is not a time zone; write one such as {near[0]}")
    return zones[name]


def _name_in(contact: str) -> str:
    if not (name := contact.rpartition("<")[0].strip().strip('"')):
        raise GatewayError('--contact needs a name too, as in "Sofía Pérez <sofi@example.net>".')
    return name


def _are_colleagues(flags: Flags, questions: Questions, address: str, approvers: list[str]) -> bool:
    """Whether to trust Exchange's internal mail. That widens trust, so only an answer or the flag turns it on."""
    if flags.colleagues is not None or is_personal(address):
        return bool(flags.colleagues)
    likely = questions.at_terminal and any(aligned(domain_of(address), domain_of(one)) for one in approvers)
    question = "Is any approver a colleague in the same Microsoft 365 organisation, yes or no"
    answer = questions.ask(
        "--colleagues", None, question, one_of("yes", "no", "y", "n"), default="yes" if likely else "no"
    )
    return answer.startswith("y")


def _password_store(flags: Flags, questions: Questions) -> str:
    if flags.password_env:
        if flags.password_store not in (None, "env"):
            raise GatewayError("--password-env goes only with --password-store env. Leave one of them out.")
        return "env"
    wants_keyring = flags.password_store == "keyring" or (questions.at_terminal and not flags.password_store)
    stores = ("keyring", "file", "env") if wants_keyring and _has_keyring() else ("file", "env")
    if flags.password_store == "keyring" and "keyring" not in stores:
        raise GatewayError("This machine has no working keyring. Pass --password-store file, or env.")
    question = f"Where to keep the password: {', '.join(stores[:-1])} or env (a variable that you set)"
    default = stores[0] if questions.at_terminal else "env"
    return questions.ask("--password-store", flags.password_store, question, one_of(*stores), default=default)


def _has_keyring() -> bool:
    import keyring  # noqa: PLC0415 (keyring)

    return keyring.get_keyring().priority >= 1  # Its own bar for a backend that it recommends.


def _addresses(answer: str) -> str:
    return " ".join(parse_addresses(answer))


def _server(protocol: str, answer: str) -> str:
    """An answer as a server's URL. A bare host gets implicit TLS, unless its port begins in clear text."""
    if "://" not in answer:
        starttls = answer.endswith((":143", ":587", ":25"))
        answer = f"{protocol}{'' if starttls else 's'}://{answer}"
    Server.parse(answer, protocol)
    return answer


def _variable(name: str) -> str:
    if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):  # Upper case, and not shown: it might be the password itself.
        raise ValueError("give the variable's name, in capitals, such as GATEWAY_PASSWORD")
    return name
