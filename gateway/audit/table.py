"""A listing as CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence

from gateway.audit.listing import FIELDS
from gateway.core import limits
from gateway.core.jsontext import Json
from gateway.core.text import one_line

TABLE = "runs.csv"  # In an export.
_REST = "other_payload_fields"
# A cell that starts with one of these is run as a formula (CWE-1236), in some locales in full width too.
_FORMULA = tuple("=+-@＝＋－＠")
_LOSES_DIGITS = re.compile(r"0\d+|\d{16,}")  # If it is taken for a number.


def as_csv(entries: Sequence[Json]) -> str:
    """Entries with their details. Each plain field of a payload has a column, such as `payload.order`."""
    uses = Counter(name for entry in entries for name in entry.get("payload", ()))
    fields = sorted(name for name, _ in uses.most_common(limits.PAYLOAD_COLUMNS))
    rest = uses.keys() - fields
    columns = [*FIELDS, "key", "requested_by", "stood_in", *fields, *([_REST] if rest else [])]
    writer = csv.writer(text := io.StringIO())
    writer.writerow(map(_cell, columns))
    for entry in entries:
        payload, stood_in = entry.get("payload", {}), entry.get("stood_in", {})
        row = entry | payload
        row["stood_in"] = ", ".join(f"{one} for {' and '.join(away)}" for one, away in stood_in.items())
        row[_REST] = ", ".join(f"{name}: {value}" for name, value in payload.items() if name in rest)
        writer.writerow(_cell(row.get(column)) for column in columns)
    return text.getvalue()


def _cell(value: str | list[str] | None) -> str:
    text = one_line(" ".join(value) if isinstance(value, list) else value or "")
    if _LOSES_DIGITS.fullmatch(text):
        return f"'{text}"
    # Where the list separator is ";", Excel starts a new cell there, whatever the quoting.
    return ";".join(
        f"'{part}" if part.replace('"', "").lstrip().startswith(_FORMULA) else part for part in text.split(";")
    )
