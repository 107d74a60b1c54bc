"""The `gateway` command. Commands parse, call and print. Only the module of the one that is invoked is loaded."""

import sys
import traceback
from collections.abc import Iterator, Mapping
from pkgutil import resolve_name
from typing import Any, cast

import typer
from typer.core import TyperGroup
from typer.main import get_group

from gateway.cli import common
from gateway.client import slim
from gateway.core.errors import GatewayError

# Where each is (a function, or a Typer with commands of its own), and its line in --help, which so loads none.
_GROUPS = {
    "Set up": {
        "demo": ("demo:demo", "See the whole loop on an embedded mail server."),
        "init": ("setup:init", "Write a gateway.toml and a sample proposal."),
        "doctor": ("setup:doctor", "Check the installation, and say how to mend it."),
        "hello": ("operate:hello", "Mail an approver how it works, and check that they are heard."),
        "authorize": ("authorize:authorize", "Let the gateway use a Gmail or Microsoft 365 mailbox."),
        "pair": ("pair:pair", "Connect a person's Telegram."),
        "service": ("setup:service", "Write a systemd or launchd unit for `gateway serve`."),
    },
    "Operate": {
        "status": ("status:status", "One screen: are replies read, and what waits or is stuck."),
        "serve": ("serve:serve", "Read replies and run what is approved, until stopped."),
        "poll": ("serve:poll", "One pass of the service."),
        "digest": ("operate:digest", "Mail each approver one numbered list of what waits for them."),
        "pause": ("operate:pause", "Start nothing until `resume`."),
        "resume": ("operate:resume", "End a pause."),
        "resolve": ("operate:resolve", "Settle an unknown run, once you have checked what happened."),
    },
    "Ask for approval": {
        "propose": ("runs:propose", "Freeze a proposal and mail it to the scope's approvers."),
        "wait": ("runs:wait", "Wait for a run to end."),
        "cancel": ("runs:cancel", "Withdraw a run that has not started."),
        "renew": ("runs:renew", "Ask again for a run that failed or never started."),
        "run": ("run:run", "Ask, wait, and run a command once it is approved."),
    },
    "Connect agents": {
        "mcp": ("mcp:mcp", "Serve MCP, or put another MCP server behind approval."),
        "hook": ("hook:hook", "Answer a coding agent's permission prompts by mail."),
        "sendmail": ("sendmail:sendmail", "Propose the mail on standard input, as it stands."),
        "key": ("keys:commands", "Manage the keys with which agents use the HTTP API."),
    },
    "Use the assistant": {
        "ask": ("assistant:ask", "Have Claude draft what you ask for, and propose it."),
        "board": ("assistant:board", "List the assistant's tasks, with the state of each."),
        "delegate": ("assistant:delegate", "Give one task to a worker of its own."),
    },
    "Look back": {
        "list": ("listing:list_runs", "List runs, newest first."),
        "show": ("show:show", "Tell one run's story."),
        "verify": ("verify:verify", "Check the evidence, offline and without writing."),
        "export": ("archive:export", "Write a period's evidence."),
        "prune": ("archive:prune", "Remove ended runs."),
        "read-reply": ("read_reply:read_reply_command", "Show how replies would be read."),
        "signatures": ("operate:signatures", "List the lines that were learnt from each person's replies."),
    },
}
COMMANDS = {name: entry for group in _GROUPS.values() for name, entry in group.items()}
# What works through GATEWAY_URL, and so in the slim distribution.
_REMOTE = {"propose", "wait", "cancel", "renew", "list", "show", "run", "sendmail", "mcp", "hook"}
_LACKING = "Needs the full install."
_NO_MCP = "This needs the extra `mcp`. Install the slim distribution again with it, as in: pip install './slim[mcp]'"


class _Commands(Mapping[str, object]):
    def __getitem__(self, name: str) -> object:
        place, holder = COMMANDS[name][0], typer.Typer(rich_markup_mode=None)
        if name not in _REMOTE and slim.is_slim():
            anything = {"allow_extra_args": True, "ignore_unknown_options": True}
            holder.command(name, help=_LACKING, context_settings=anything)(_lacking)
        elif isinstance(found := resolve_name(f"gateway.cli.{place}"), typer.Typer):
            holder.add_typer(found, name=name)
        else:
            holder.command(name)(found)
        return get_group(holder).commands[name]

    def __iter__(self) -> Iterator[str]:
        return iter(COMMANDS)

    def __len__(self) -> int:
        return len(COMMANDS)


def _lacking(context: typer.Context) -> None:
    raise slim.lacks(f"`gateway {context.info_name}`")


class _Group(TyperGroup):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.commands = cast(Any, _Commands())

    def list_commands(self, ctx: object) -> list[str]:
        return list(COMMANDS)

    def format_commands(self, ctx: object, formatter: Any) -> None:
        present = _REMOTE if slim.is_slim() else COMMANDS
        width = max(map(len, COMMANDS))
        for title, group in _GROUPS.items():
            with formatter.section(title):
                rows = [(name.ljust(width), line if name in present else _LACKING) for name, (_, line) in group.items()]
                formatter.write_dl(rows)


app = typer.Typer(
    cls=_Group,
    help="Freeze an agent's plan, ask a person by mail, and run exactly that plan, at most once.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # Its tracebacks print local variables, and those hold secrets.
    rich_markup_mode=None,
)
app.callback()(common.global_options)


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
    except Exception as error:
        if isinstance(error, ImportError) and slim.is_slim():
            is_extra = (error.name or "").partition(".")[0] == "mcp"
            common.complain(_NO_MCP if is_extra else str(slim.lacks("This", f"It lacks {error.name}.")))
        else:
            traceback.print_exc()
        sys.exit(2 if "hook" in sys.argv else 1)  # Of all failures, only status 2 makes a coding agent block the call.
