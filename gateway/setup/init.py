"""`gateway init`: a config that loads, a proposal to try, and the password somewhere else."""

import json
import shlex
import tomllib
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote

from pydantic import ValidationError

from gateway.config import FILE_NAME, find_config, user_config
from gateway.core.errors import GatewayError
from gateway.core.settings import Settings
from gateway.core.validation import explain
from gateway.letters.wording import render
from gateway.mail.passwords import KEYRING_SERVICE
from gateway.setup.interview import APP_PASSWORDS, Answers, Flags, interview
from gateway.setup.logins import tried
from gateway.store import durable

_SAMPLE = {
    "en": (
        "Send a first mail through the gateway",
        "Hello from the gateway",
        "You approved this mail, so it went out.",
    ),
    "es": (
        "Enviar un primer correo con el gateway",
        "Hola desde el gateway",
        "Este correo fue aprobado, y por eso salió.",
    ),
}


def init(target: Path | None, flags: Flags, tell: Callable[[str], None], *, force: bool) -> None:
    path = (target or Path(FILE_NAME)).expanduser().absolute()
    if path.is_dir():
        path /= FILE_NAME
    _refuse_to_replace(path, force)
    answers = interview(flags, tell)
    # Not beside the config: that is often a repository, or the folder that an agent works in.
    password_file = user_config().parent / f"{quote(str(answers.mailbox['address']), safe='@')}.password"
    in_file = answers.password_store == "file"
    settings, content = _config(answers, path, password_file)
    if not flags.offline:
        answers = tried(answers, settings, flags, tell)
        settings, content = _config(answers, path, password_file)

    path.parent.mkdir(parents=True, exist_ok=True)
    if answers.password and in_file:
        _keep_in_file(password_file, answers.password, force)
        tell(f"Wrote the password to {password_file}, which only you can read.")
    elif answers.password:
        _keep_in_keyring(settings.mailbox.username or settings.mailbox.address, answers.password)
        tell("Put the password in the system keyring.")
    durable.replace(path, content)
    tell(f"Wrote {path}")
    sample = path.with_name("proposal.json")
    if force or not sample.exists():
        sample.write_text(_sample(answers), encoding="utf-8")
        tell(f"Wrote {sample}")
    else:
        tell(f"Left {sample} as it was.")
    tell(_next_steps(answers, path, sample))


def _config(answers: Answers, path: Path, password_file: Path) -> tuple[Settings, bytes]:
    text = render(
        "setup/gateway.toml.j2",
        mailbox=answers.mailbox,
        approvers=answers.approvers,
        language=answers.language,
        timezone=answers.timezone,
        ask_address=answers.ask_address,
        contacts=answers.contacts,
        store=answers.password_store,
        password_command=["cat", str(password_file)],
    )
    try:
        return Settings.model_validate(tomllib.loads(text), context={"path": path}), text.encode()
    except ValueError as error:
        cause = explain(error) if isinstance(error, ValidationError) else "an answer has unprintable characters"
        raise GatewayError(f"Nothing was written, since {cause}.") from None


def _refuse_to_replace(path: Path, force: bool) -> None:
    if not force and (path.exists() or path.is_symlink()):
        raise GatewayError(f"{path} already exists. Edit it, or pass --force to replace it.")


def _keep_in_file(path: Path, password: str, force: bool) -> None:
    content = f"{password}\n".encode()
    if path.exists() and path.read_bytes() != content:  # Another config may read it.
        _refuse_to_replace(path, force)
    durable.make_folder(path.parent)
    durable.replace(path, content)


def _keep_in_keyring(username: str, password: str) -> None:
    import keyring  # noqa: PLC0415 (keyring)

    try:
        keyring.set_password(KEYRING_SERVICE, username, password)
    except keyring.errors.KeyringError:
        raise GatewayError("The keyring did not take the password. Unlock it, or pass --password-store file.") from None


def _sample(answers: Answers) -> str:
    summary, subject, text = _SAMPLE[answers.language]
    payload = {"to": answers.approvers[:1], "subject": subject, "text": text}
    proposal = {"decision_scope": "send_email", "summary": summary, "payload": payload}
    return json.dumps(proposal, indent=2, ensure_ascii=False) + "\n"


def _next_steps(answers: Answers, path: Path, sample: Path) -> str:
    here = path == Path.cwd() / FILE_NAME and path == find_config()  # GATEWAY_CONFIG would come first.
    variable = answers.mailbox.get("password_env")
    return render(
        "setup/next_steps.txt.j2",
        gateway="gateway" if here else f"gateway --config {shlex.quote(str(path))}",
        sample=sample.name if here else shlex.quote(str(sample)),
        variable=variable,
        app_password=variable and APP_PASSWORDS.get(str(answers.mailbox.get("provider"))),
        ask_address=answers.ask_address,
        oauth=answers.password_store is None,
    ).rstrip()
