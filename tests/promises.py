"""The promises that the manual makes, and the marks that tie tests to them."""

import re
from pathlib import Path

ROOT = Path(__file__).parent.parent
PAGE = ROOT / "docs" / "reference" / "security.md"


def promised():
    section = PAGE.read_text().partition("\n## Promises\n")[2].partition("\n## ")[0]
    return [int(number) for number in re.findall(r"(?m)^(\d+)\. ", section)]


def guarded_by(marks):
    return {number for mark in marks if mark.name == "promise" for number in mark.args}
