"""`ask`, `board` and `delegate`."""

import os.path
import sys
import textwrap
from pathlib import Path
from typing import Annotated, Any

import typer

from gateway.app import App
from gateway.assistant import commands
from gateway.assistant.commands import TEXT_BYTES
from gateway.assistant.report import listing
from gateway.cli.common import ConfigOption, JsonOption, complain, say, say_json
from gateway.client.intake import read_files, wants_duplicate
from gateway.core.errors import ProposalError
from gateway.core.limits import in_words
from gateway.core.text import decode, one_line

ContextOption = Annotated[
    list[str] | None,
    typer.Option("--context", metavar="FILE", help="Material to work from: a text file, a sentence, or - for stdin."),
]


def ask(
    words: Annotated[
        list[str] | None, typer.Argument(metavar="TEXT", help="The request; - or nothing for standard input.")
    ] = None,
    task: Annotated[
        str | None, typer.Option("--task", metavar="TASK", help="Answer this task's question; with no TEXT, retry it.")
    ] = None,
    key: Annotated[str | None, typer.Option(help="The request's id. The same key is always the same turn.")] = None,
    conversation: Annotated[
        str | None, typer.Option(metavar="ID", help="A chat's id. The model sees its last turns and open tasks.")
    ] = None,
    allow_duplicate: Annotated[
        bool, typer.Option("--allow-duplicate", help="Repeat a mail on purpose, as PLANT_MAIL_IGUAL=1 does.")
    ] = False,
    context: ContextOption = None,
    attach: Annotated[list[Path] | None, typer.Option(metavar="FILE", help="A file that may be sent.")] = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Have Claude draft what you ask for, and propose it. Exits 1 if a task failed."""
    text = " ".join(words or ())
    if text == "-" or not (text or sys.stdin.isatty()):
        text = _read("-")
    repeat = allow_duplicate or wants_duplicate()
    request = commands.Request(text, _material(context), read_files(attach or ()), key, conversation, repeat)
    with App(config) as app:
        _print_turn(commands.ask(app, request) if task is None else commands.answer(app, task, request), as_json)


def delegate(
    task: Annotated[str, typer.Argument(metavar="TASK", help="A task id, from `gateway board`.")],
    context: ContextOption = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Give one task to a worker of its own, which sees nothing else of the request."""
    material = _material(context)
    with App(config) as app:
        _print_turn(commands.delegate(app, task, material), as_json)


def board(
    everything: Annotated[bool, typer.Option("--all", help="Also older tasks that wait for nobody.")] = False,
    dismiss: Annotated[str | None, typer.Option(metavar="TASK", help="Give up a question or a failed task.")] = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the assistant's tasks, with the state of each."""
    with App(config, read_only=dismiss is None) as app:
        tasks = listing(app, everything=everything) if dismiss is None else commands.dismiss(app, dismiss)["tasks"]
    if as_json:
        say_json(tasks)
    else:
        say("\n\n".join(map(_shown, tasks)) or "The board is empty. Start with `gateway ask`.")


def _material(given: list[str] | None) -> list[str]:
    """The material, each given as text or as a file's path. A single word is taken for a path, even a mistyped one."""

    def is_text(value: str) -> bool:
        looks_like_path = len(value.split()) < 2 or value.startswith(("/", "./", "../", "~/"))
        return not looks_like_path and not os.path.exists(value)  # noqa: PTH110 (pathlib raises on a long text)

    return [value if is_text(value) else _read(value) for value in given or ()]


def _read(name: str) -> str:
    shown = "standard input" if name == "-" else one_line(name, 200)
    try:
        if name == "-":
            data = sys.stdin.buffer.read(TEXT_BYTES + 1)
        else:
            with Path(name).open("rb") as file:
                data = file.read(TEXT_BYTES + 1)
        if len(data) > TEXT_BYTES:
            raise ProposalError(f"Cannot use {shown}: it is over {in_words(TEXT_BYTES)}. Give the part that matters.")
        return decode(data)
    except OSError as error:
        raise ProposalError(f"Cannot read {shown}: {error.strerror}. Check --context.") from None
    except ValueError as error:
        raise ProposalError(f"Cannot read {shown} as text: {error}. To send a file, use --attach.") from None


def _print_turn(report: dict[str, Any], as_json: bool) -> None:
    if as_json:
        say_json(report)
    else:
        say("\n\n".join(map(_shown, report["tasks"])))
    if report["warning"]:
        complain(report["warning"])
    failures = [task for task in report["tasks"] if task["kind"] == "failure"]
    for task in failures:
        complain(f"Task {task['task_id']} failed: {task['text']}")
    raise typer.Exit(1 if failures else 0)


def _shown(task: dict[str, Any]) -> str:
    answer, dismiss = f"gateway ask --task {task['task_id']}", f"or gateway board --dismiss {task['task_id']}"
    lines = [
        task["text"],
        task["note"],
        task["run_id"] and f"run {task['run_id']}",
        {"question": f'→ {answer} "…", {dismiss}', "failure": f"→ {answer}, {dismiss}"}.get(task["kind"]),
    ]
    heading = f"{task['task_id']}  {task['state']}  {one_line(task['task'], 100)}"
    return f"{heading}\n" + textwrap.indent("\n".join(filter(None, lines)), "  ")
