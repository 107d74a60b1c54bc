"""The demo: a real config, a real script and the real service, with you as the approver."""

import json
import shlex
import shutil
import sys
import tempfile
import threading
from email.message import EmailMessage
from pathlib import Path

from rich.console import Console
from rich.panel import Panel
from rich.text import Text

from gateway.app import App
from gateway.core.errors import GatewayError
from gateway.core.proposal import make_proposal
from gateway.core.run import Run
from gateway.demo.approver import MailClient
from gateway.demo.servers import LocalMail
from gateway.flow import manage
from gateway.flow.propose import propose
from gateway.store import durable

GATEWAY, YOU = "gateway@example.org", "you@example.com"

_CONFIG = """\
language = {language}

[mailbox]
address = "{gateway}"
imap = "{mail.imap_url}"
smtp = "{mail.smtp_url}"
password_command = ["cat", "password"]
authserv_id = "{mail.authserv_id}"
poll_every = "1s"

[scopes.publish_post]
approvers = ["{you}"]
executor = "script"
command = ["sh", "publish.sh", "{{files}}/post.md"]
"""
_SCRIPT = """\
# Stands in for a real publisher: it copies the approved post into site/.
mkdir -p site && cp "$1" "site/$GATEWAY_RUN_ID.md" && echo "{\\"published\\": \\"site/$GATEWAY_RUN_ID.md\\"}"
"""
_PROPOSAL = {
    "decision_scope": "publish_post",
    "summary": "Publish the launch post",
    "risks": ["It is public at once"],
    "payload": {"title": "Meet the new dashboard", "tags": ["launch", "product"]},
}
_POST = b"The new dashboard is here. It loads in half the time.\n"


def tour(reply: str | None, language: str, folder: Path | None) -> None:
    console = Console(highlight=False, markup=False)
    if language not in ("en", "es"):
        raise GatewayError("--language must be en or es.")
    if folder and folder.exists() and any(folder.iterdir()):
        raise GatewayError(f"{folder} is not empty. Give --folder a new one.")
    folder = durable.make_folder(folder.absolute()) if folder else Path(tempfile.mkdtemp(prefix="gateway-demo-"))

    with LocalMail([GATEWAY, YOU]) as mail:
        config = folder / "gateway.toml"
        config.write_text(_CONFIG.format(language=json.dumps(language), gateway=GATEWAY, you=YOU, mail=mail))
        (folder / "publish.sh").write_text(_SCRIPT)
        durable.write(folder / "password", mail.password.encode())
        with App(config) as app:
            service = app.service()
            serving = threading.Thread(target=service.serve)
            serving.start()
            try:
                with service.listening():
                    run = _converse(console, app, MailClient(mail, YOU), reply)
            finally:
                service.stop()
                serving.join()

    console.print(f"\nThe run is {run.state}. Its folder is the audit trail:\n")
    console.print(f"  {app.store.root / run.id}\n", soft_wrap=True)
    for command in ("show", "verify"):
        console.print(f"  {shlex.join([*_program(), command, run.id, '--config', str(config)])}", soft_wrap=True)


def _program() -> list[str]:
    """How the person's shell can call this installation, which after `make demo` is not on the PATH."""
    found, own = shutil.which("gateway"), Path(sys.executable).with_name("gateway")
    return ["gateway"] if found and Path(found).resolve() == own.resolve() else [sys.executable, "-m", "gateway"]


def _converse(console: Console, app: App, you: MailClient, reply: str | None) -> Run:
    console.print("An agent proposes to publish a post. The gateway freezes the plan and mails you:\n")
    run = propose(app, make_proposal(_PROPOSAL), {"post.md": _POST}, "demo-agent").run
    request = you.next_mail()
    _show(console, request)
    while True:
        words = reply if reply is not None else _ask(console)
        if words is None:
            return run
        console.print(f"\nYou reply {words!r}. The gateway reads it over IMAP, and answers:\n")
        you.reply(request, words)
        try:
            _show(console, you.next_mail(timeout=10 if len(run.replies) == 0 else 3))
        except TimeoutError:
            console.print("(Nothing: that needed no answer.)")
        run = manage.look(app, run.id)
        if reply is not None or not run.is_open:
            return run


def _ask(console: Console) -> str | None:
    try:
        return console.input('\nYour reply (try "approve", "no" or "yes, but change the title"): ')
    except EOFError:
        console.print("\nNo reply was typed. Pass --reply to give one.")
        return None


def _show(console: Console, mail: EmailMessage) -> None:
    body = mail.get_body(("plain",))
    assert body is not None
    text = Text.assemble((f"Subject: {mail['Subject']}\n\n", "bold"), body.get_content().replace("\r", "").rstrip())
    console.print(Panel(text, title=f"From {mail['From']}", title_align="left", expand=False))
