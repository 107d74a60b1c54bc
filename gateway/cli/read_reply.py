"""`gateway read-reply`: how replies would be read. It needs no config and checks no token."""

import errno
import json
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from gateway.cli.common import complain, say
from gateway.core import eml
from gateway.replies import load_vocabulary, read_reply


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
    try:
        known = load_vocabulary(vocabulary or ())
        sent = [_read(path) for path in request]
    except OSError as error:
        _fail(_cannot_read(error))
    except ValueError as error:
        _fail(str(error))

    unread = []
    for path in files:
        try:
            raw = _read(path)
        except OSError as error:
            unread.append(_cannot_read(error))
            continue
        reading = read_reply(raw, sent, known)
        if as_json:
            row = {"file": str(path), "verdict": reading.verdict, "reason": reading.reason, "words": reading.words}
            say(json.dumps(row))
        else:
            say(f"{path}: {reading.verdict} ({reading.reason})")
            for line in reading.words.splitlines():
                say(f"    {line}")
    if unread:
        _fail("\n".join(unread))


def _read(path: Path) -> bytes:
    with path.open("rb") as file:
        raw = file.read(eml.MAX_BYTES + 1)
    if len(raw) > eml.MAX_BYTES:
        raise OSError(errno.EFBIG, f"it is larger than {eml.MAX_BYTES // 10**6} MB, which no mail is", str(path))
    return raw


def _cannot_read(error: OSError) -> str:
    return f"Cannot read {error.filename}: {error.strerror}. Give the path of a mail saved as .eml."


def _fail(message: str) -> NoReturn:
    complain(message)
    raise typer.Exit(1)
