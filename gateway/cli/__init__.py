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

# In the order of --help. Each is a function, or a Typer with commands of its own.
COMMANDS = {
    "demo": "demo:demo",
    "init": "setup:init",
    "doctor": "setup:doctor",
    "service": "setup:service",
    "authorize": "authorize:authorize",
    "pair": "pair:pair",
    "serve": "serve:serve",
    "poll": "serve:poll",
    "propose": "runs:propose",
    "wait": "runs:wait",
    "cancel": "runs:cancel",
    "renew": "runs:renew",
    "digest": "digest:digest",
    "pause": "pause:pause",
    "resume": "pause:resume",
    "resolve": "resolve:resolve",
    "list": "listing:list_runs",
    "show": "show:show",
    "verify": "verify:verify",
    "export": "record:export",
    "prune": "record:prune",
    "read-reply": "read_reply:read_reply_command",
    "signatures": "signatures:signatures",
    "ask": "assistant:ask",
    "board": "assistant:board",
    "delegate": "assistant:delegate",
    "run": "run:run",
    "mcp": "mcp:mcp",
    "hook": "hook:hook",
    "key": "keys:commands",
}
# What works through GATEWAY_URL, and so in the slim distribution.
_REMOTE = {"propose", "wait", "cancel", "renew", "list", "show", "run", "mcp", "hook"}


class _Commands(Mapping[str, object]):
    def __getitem__(self, name: str) -> object:
        place, holder = COMMANDS[name], typer.Typer(rich_markup_mode=None)
        if name not in _REMOTE and slim.is_slim():
            anything = {"allow_extra_args": True, "ignore_unknown_options": True}
            holder.command(name, help="Needs the full install.", context_settings=anything)(_lacking)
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
            common.complain(str(slim.lacks("This", f"It lacks {error.name}.")))
        else:
            traceback.print_exc()
        sys.exit(2 if "hook" in sys.argv else 1)  # Of all failures, only status 2 makes Claude Code block the call.
