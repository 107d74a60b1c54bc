"""The `gateway` command. Commands parse, call and print; each imports what it needs when it runs."""

import sys

import typer

from gateway.cli import assistant, audit, authorize, common, demo, doors, runs, serve, setup
from gateway.cli.read_reply import read_reply_command
from gateway.core.errors import GatewayError

app = typer.Typer(
    help="Freeze an agent's plan, ask a person by mail, and run exactly that plan, at most once.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # Its tracebacks print local variables, and those hold secrets.
    rich_markup_mode=None,
)
app.callback()(common.global_options)

app.command("demo")(demo.demo)
setup.register(app)
authorize.register(app)
app.command("serve")(serve.serve)
app.command("poll")(serve.poll)
app.command("propose")(runs.propose)
app.command("wait")(runs.wait)
app.command("cancel")(runs.cancel)
app.command("renew")(runs.renew)
app.command("resolve")(runs.resolve)
audit.register(app)
app.command("read-reply")(read_reply_command)
assistant.register(app)
doors.register(app)


def main() -> None:
    try:
        app(prog_name="gateway")
    except GatewayError as error:
        common.complain(str(error))
        sys.exit(1)
    except OSError as error:
        place = f" ({error.filename})" if error.filename else ""
        common.complain(f"{error.strerror or error}{place}. Check the disk and its permissions, then try again.")
        sys.exit(1)
