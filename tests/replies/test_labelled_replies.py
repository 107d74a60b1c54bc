"""Model-labelled replies: whole mails in `cases/`, and typed texts in `sets/` sent through every client's layout."""

import csv
from pathlib import Path

import pytest

from gateway.replies import read_reply
from tests.replies.clients import CLIENTS, labelled, request

pytestmark = pytest.mark.promise(3)

HERE = Path(__file__).parent


def table(folder):
    return list(csv.DictReader((HERE / folder / "expected.tsv").read_text().splitlines(), delimiter="\t"))


CASES = table("cases")


@pytest.mark.parametrize("kind", sorted({case["kind"] for case in CASES}))
def test_no_whole_mail_is_misread(kind):
    sent = [(HERE / "request.eml").read_bytes()]
    for case in (case for case in CASES if case["kind"] == kind):
        reading = read_reply((HERE / "cases" / case["file"]).read_bytes(), sent)
        assert reading.verdict in case["accepted"].split(","), (case["file"], reading)


@pytest.mark.parametrize("name", sorted(path.name for path in (HERE / "sets").glob("*.txt")))
def test_no_typed_text_is_misread(name):
    """Each text goes through one layout, in rotation."""
    clients = list(CLIENTS)
    misread = []
    for number, (accepted, typed) in enumerate(labelled(name)):
        client = clients[number % len(clients)]
        reading = read_reply(CLIENTS[client](typed, request()), [request()])
        if reading.verdict not in accepted:
            misread.append((client, typed, reading.verdict, reading.reason))
    assert not misread


@pytest.mark.parametrize("case", table("written_by_clients"), ids=lambda case: case["case"])
def test_no_reply_of_a_real_client_is_misread(case):
    folder = HERE / "written_by_clients" / case["case"]
    reading = read_reply((folder / "reply.eml").read_bytes(), [(folder / "request.eml").read_bytes()])
    assert reading.verdict in case["accepted"].split(","), reading
