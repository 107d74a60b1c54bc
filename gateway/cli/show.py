"""`gateway show`. Only our own words start a line: whatever an agent or a stranger wrote is indented behind them."""

import json
import os.path
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import typer

from gateway.cli.common import ConfigOption, JsonOption, say, say_json
from gateway.cli.listing import local_time
from gateway.client.connect import connect
from gateway.core.limits import in_words
from gateway.core.rule import Rule, spelt_out
from gateway.core.text import one_line

_MOST_LINES = 40
_LONGEST_LINE = 1000


def show(
    run: Annotated[str, typer.Argument(metavar="RUN", help="A run id, its last eight characters, or a run folder.")],
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Tell one run's story: the plan, each reply and why it did or did not count, and the result."""
    if (story := _from_folder(run)) is None:
        with closing(connect(config, even_broken=True)) as gateway:
            story = gateway.show(run)
    if as_json:
        say_json(story)
    else:
        sections = (_facts(story), _payload(story), _timeline(story), _outcome(story))
        say("\n\n".join(filter(None, map("\n".join, sections))))


def _from_folder(name: str) -> dict[str, Any] | None:
    if not os.path.isdir(name):  # noqa: PTH112 (pathlib raises on a long name)
        return None
    from gateway.audit import places, timeline  # noqa: PLC0415 (fcntl)
    from gateway.store.folder import RunFolder  # noqa: PLC0415 (fcntl)

    return timeline.describe(RunFolder(Path(name).absolute())) if places.is_run_folder(Path(name)) else None


def _facts(story: dict[str, Any]) -> Iterator[str]:
    yield f"Run {story['run_id']} is {story['state']}"
    facts = [
        ("Summary", story["summary"]),
        *(("Risk", risk) for risk in story["risks"]),
        ("Scope", f"{story['decision_scope']}, run by {story['executor']}"),
        ("Proposer", story["proposer"]),
        ("For", story["requested_by"] and f"{story['requested_by']}, says the proposer"),
        *_needs(story),
        ("Decided by", ", ".join(map(str, story["decided_by"]))),
        *(("Stood in", f"{one} for {', '.join(away)}") for one, away in story["stood_in"].items()),
        ("Not before", story["not_before"] and local_time(story["not_before"])),
        ("Expires", "" if story["started_at"] else local_time(story["expires_at"])),
        *(("File", f"{file['name']} ({in_words(file['size'])})") for file in story["files"]),
        ("Plan hash", story["plan_hash"]),
        *(("ALTERED", f"{path} is no longer what was frozen") for path in story["altered"]),
    ]
    yield from (f"  {name:<12}{one_line(value)}" for name, value in facts if value)


def _needs(story: dict[str, Any]) -> Iterator[tuple[str, str]]:
    rule = Rule.model_validate(story["rule"])
    needed = f" ({story['quorum']} needed)" if rule.is_plain and len(story["approvers"]) > 1 else ""
    yield "Approvers", ", ".join(story["approvers"]) + needed
    if not rule.is_plain:
        yield from (("Needs", spelt_out(table)) for table in rule.tables)
        yield from (("Away", f"{away}; {', '.join(others)} may stand in") for away, others in rule.stand_ins.items())
        yield "Barred", ", ".join(rule.barred) and f"{', '.join(rule.barred)}, who asked for it"


def _payload(story: dict[str, Any]) -> Iterator[str]:
    if story["payload"]:
        yield "Payload"
        yield from _fields(story["payload"])


def _timeline(story: dict[str, Any]) -> Iterator[str]:
    day = None
    for entry in story["timeline"]:
        if entry["type"] in ("notice", "dkim_keys"):  # Bookkeeping; --json has it.
            continue
        if (today := local_time(entry["at"], "%Y-%m-%d (%Z)")) != day:
            yield f"Timeline, {today}" if day is None else today
            day = today
        yield f"  {local_time(entry['at'], '%H:%M:%S')}  {one_line(entry['text'])}"
        for detail in entry["details"]:
            yield from _block(detail, indent=14)


def _outcome(story: dict[str, Any]) -> Iterator[str]:
    reported = story["result"] if isinstance(story["result"], dict) else {"value": story["result"]}
    result = {key: value for key, value in reported.items() if value not in ("", None)}
    if "stdout" in result:
        result.pop("output", None)  # The same, parsed.
    if result:
        yield "Result"
        yield from _fields(result)
    if story["next"]:
        yield from [""] * bool(result)
        yield f"Next: {one_line(story['next'])}"


def _fields(fields: dict[str, Any]) -> Iterator[str]:
    for name, value in list(fields.items())[:_MOST_LINES]:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        yield from _block(f"{one_line(name, 80)}: {text}", indent=2)
    if len(fields) > _MOST_LINES:
        yield f"  … and {len(fields) - _MOST_LINES} more; see --json"


def _block(text: str, indent: int) -> Iterator[str]:
    first, *rest = lines = text.rstrip().replace("\r\n", "\n").split("\n")
    margin = " " * indent
    yield margin + one_line(first, _LONGEST_LINE)
    yield from (f"{margin}  | {one_line(line, _LONGEST_LINE)}".rstrip() for line in rest[:_MOST_LINES])
    if len(rest) > _MOST_LINES or any(len(line) > _LONGEST_LINE for line in lines):
        yield f"{margin}  … cut short; see --json"
