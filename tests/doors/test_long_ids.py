"""An id of 64 bits keeps all its digits."""

import json

import pytest
import rfc8785

from gateway.core import jsontext
from tests.doors.support import answer
from tests.site import text_of

IDS = [2**53 + 1, 2**64 - 1, -(2**63)]


def test_long_integer_changes_nothing_else_in_the_canonical_form():
    def document(number):
        return {"\U0001f600": [1.0, 1e30, True, {"id": number}], "\ufb33": "é\n", "a": None}

    assert jsontext.canonical(document(2**64 - 1)) == rfc8785.dumps(document(777)).replace(b"777", b"%d" % (2**64 - 1))
    assert len({jsontext.digest(value) for value in (10**21, 10**21 + 1, 1e21, str(10**21))}) == 4


@pytest.mark.promise(1)
def test_id_is_shown_claimed_and_reported_with_every_digit(site, door):
    run = door.propose("refund", "Delete notes", {"ids": IDS}).run_id
    answer(site)
    assert all(str(number) in text_of(site.mails(run)[0]) for number in IDS)
    with door.claim(run) as claim:
        claim.result = {"deleted": claim.payload["ids"]}
    assert door.wait(run).result == {"deleted": IDS}
    assert json.loads((site.runs / run / "plan.json").read_text())["payload"] == {"ids": IDS}
