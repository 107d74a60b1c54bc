"""Every command, with its arguments and flags, as typer has them."""

from collections.abc import Iterator
from typing import Any

import typer
from typer.main import get_command

from docs.generate import source
from gateway.cli import app

_ROOT: Any = get_command(app)


def every(group: Any = _ROOT, path: str = "gateway") -> Iterator[tuple[str, Any]]:
    for name in group.list_commands(typer.Context(group)):
        command = group.commands[name]
        yield f"{path} {name}", command
        if hasattr(command, "commands"):
            yield from every(command, f"{path} {name}")


def usage(path: str, command: Any) -> str:
    """With what must be given, and the arguments."""
    required = [_written(one) for one in command.params if one.required and one.param_type_name == "option"]
    arguments = [_written(one) for one in command.params if one.param_type_name == "argument"]
    return " ".join([path, *required, *arguments, *(["COMMAND"] if hasattr(command, "commands") else [])])


def parameters(path: str = "gateway", command: Any = _ROOT) -> str:
    """Those that every command shares are listed once, for `gateway` itself."""
    shared = {one.name for one in _ROOT.params} if command is not _ROOT else set()
    rows = []
    for one in command.params:
        if one.name not in shared:
            meaning = source.described(f"{path} {one.opts[0]}", one.help)
            default = f" Default: `{one.default}`." if one.default and one.default is not True else ""
            rows.append([f"`{_written(one)}`", meaning + default])
    return source.table(["Option", "Meaning"], rows) if rows else ""


def _written(parameter: Any) -> str:
    value = str(parameter.metavar or parameter.opts[0].lstrip("-").upper())
    if parameter.param_type_name == "argument":
        value += "..." if parameter.nargs == -1 and "..." not in value else ""
        return value if parameter.required or value.startswith("[") else f"[{value}]"
    names = " / ".join([", ".join(parameter.opts), *parameter.secondary_opts])
    return names if parameter.is_flag else f"{names} {value}"
