"""`gateway read-reply`: how replies would be read. It needs no config and checks no token."""

import json
import re
from pathlib import Path
from typing import Annotated, NoReturn

import typer

_TOKEN = re.compile(r"approve_[a-z0-9]+", re.IGNORECASE)
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # A stranger's mail must not drive the terminal.


def read_reply_command(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Replies, as .eml files.")],
    request: Annotated[
        list[Path], typer.Option("--request", help="The request that they answer. Repeat it for help mails.")
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object per file.")] = False,
    vocabulary: Annotated[
        list[Path] | None, typer.Option("--vocabulary", help="An extra vocabulary file. May be repeated.")
    ] = None,
) -> None:
    """Show how replies would be read."""
    from gateway.replies import load_vocabulary, read_reply

    try:
        known = load_vocabulary(vocabulary or ())
        sent = [path.read_bytes() for path in request]
    except OSError as error:
        _fail(_cannot_read(error))
    except ValueError as error:
        _fail(str(error))

    unread = []
    for path in files:
        try:
            raw = path.read_bytes()
        except OSError as error:
            unread.append(_cannot_read(error))
            continue
        reading = read_reply(raw, sent, known)
        name, words = _redact(str(path)), _redact(reading.words)
        if as_json:
            typer.echo(json.dumps({"file": name, "verdict": reading.verdict, "reason": reading.reason, "words": words}))
        else:
            typer.echo(f"{name}: {reading.verdict} ({reading.reason})")
            for line in _CONTROL.sub("", words).splitlines():
                typer.echo(f"    {line}")
    if unread:
        _fail("\n".join(unread))


def _redact(text: str) -> str:
    return _TOKEN.sub("approve_[redacted]", text)


def _cannot_read(error: OSError) -> str:
    return f"Cannot read {error.filename}: {error.strerror}. Give the path of a mail saved as .eml."


def _fail(message: str) -> NoReturn:
    typer.echo(_redact(message), err=True)
    raise typer.Exit(1)
