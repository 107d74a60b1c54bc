"""What the commands share: options, the config, and printing without secrets."""

import json
import logging
import re
from datetime import UTC, datetime
from enum import StrEnum
from importlib import metadata
from pathlib import Path
from typing import Annotated

import typer

from gateway.client import slim
from gateway.core.errors import GatewayError
from gateway.core.masking import mask, masked
from gateway.core.text import visible
from gateway.core.times import parse_duration, stamp


def chosen_config(context: typer.Context, config: Path | None) -> Path | None:
    """The path given with --config, which may stand before the command or after it."""
    return config or context.find_root().params.get("config")


ConfigOption = Annotated[
    Path | None,
    typer.Option(
        "--config",
        "-c",
        callback=chosen_config,
        help="The gateway.toml to use. Default: GATEWAY_CONFIG, here, or your config folder.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
RunArgument = Annotated[str, typer.Argument(metavar="RUN", help="A run id, or its last eight characters.")]


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(metadata.version(slim.SLIM if slim.is_slim() else slim.FULL))
        raise typer.Exit


def global_options(
    config: ConfigOption = None,
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    start_logging(logging.WARNING)


def seconds_in(text: str) -> float:
    try:
        return float(text) if text.replace(".", "", 1).isdecimal() else parse_duration(text).total_seconds()
    except ValueError as error:
        raise GatewayError(f"--timeout: {error}.") from None


def say(text: str) -> None:
    typer.echo(visible(mask(text, guess=False)))


def say_json(value: object) -> None:
    typer.echo(json.dumps(masked(value, guess=False), indent=2))


def complain(text: str) -> None:
    typer.echo(visible(mask(text)), err=True)


class _Redacting(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return visible(mask(super().format(record)))


class LogFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


class _JsonLines(logging.Formatter):
    """One object a line. Each value is masked before it is encoded, since a mask could break the encoding."""

    def format(self, record: logging.LogRecord) -> str:
        line = {"time": stamp(datetime.fromtimestamp(record.created, UTC)), "level": record.levelname.lower()}
        line |= {"logger": record.name, "message": mask(super().format(record))}
        line |= {key: mask(str(getattr(record, key))) for key in _LOG_FIELDS if hasattr(record, key)}
        if about := re.match(r"\d{8}T\d{6}Z-\w{8}", line["message"]):
            line["run_id"] = about[0]
        return json.dumps(line)


_LOG_FIELDS = ("event", "proposer", "scope", "peer")


def start_logging(level: int, *, timed: bool = False, form: LogFormat = LogFormat.TEXT) -> None:
    """Log to standard error. Libraries log only errors: imapclient's debug lines hold whole mails."""
    handler = logging.StreamHandler()
    layout = "%(asctime)s %(levelname)s %(message)s" if timed else "%(message)s"
    handler.setFormatter(_JsonLines() if form is LogFormat.JSON else _Redacting(layout, "%Y-%m-%dT%H:%M:%S%z"))
    logging.basicConfig(level=logging.ERROR, handlers=[handler], force=True)
    logging.getLogger("gateway").setLevel(level)
