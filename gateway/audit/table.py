"""A listing as CSV that is safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable

from gateway.audit.listing import FIELDS
from gateway.core.jsontext import Json
from gateway.core.text import one_line

TABLE = "runs.csv"  # In an export.
# A cell that starts with one of these is run as a formula (CWE-1236), in some locales in full width too.
_FORMULA = tuple("=+-@＝＋－＠")


def as_csv(entries: Iterable[Json]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(FIELDS)
    writer.writerows([_cell(entry.get(field)) for field in FIELDS] for entry in entries)
    return text.getvalue()


def _cell(value: str | list[str] | None) -> str:
    text = one_line(" ".join(value) if isinstance(value, list) else value or "")
    # Where the list separator is ";", Excel starts a new cell there, whatever the quoting.
    return ";".join(
        f"'{part}" if part.replace('"', "").lstrip().startswith(_FORMULA) else part for part in text.split(";")
    )
