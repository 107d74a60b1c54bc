"""JSON and short texts from agents and chat providers: proposals, front matter, times, tool calls and chat events."""

import json
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from experiments.fuzz.target import Target, as_text, takes_linear_time
from gateway.app import App
from gateway.channels.bridge import inbound as bridge
from gateway.channels.chat.ports import Incoming, Message
from gateway.channels.telegram import inbound as telegram
from gateway.channels.whatsapp import inbound as whatsapp
from gateway.channels.whatsapp.numbers import Numbers
from gateway.channels.whatsapp.provider import WhatsApp
from gateway.core import jsontext, schedule
from gateway.core.errors import ProposalError
from gateway.core.proposal import make_proposal, parse_proposal
from gateway.core.times import parse_duration, stamp
from gateway.core.validation import parse_address, parse_addresses
from gateway.doors.hook_events import HookEvent
from gateway.doors.http.bodies import read_upload
from gateway.flow.front_matter import lift

# It never connects.
CONFIG = """
mailbox = { address = "gateway@example.org", imap = "imap://127.0.0.1", smtp = "smtp://127.0.0.1" }
people.ana = { emails = ["ana@example.com"], whatsapp = "+5491155550100" }
"""
PROPERTIES = {"tags": {"type": "array"}, "draft": {"type": "boolean"}, "rank": {"type": "number"}}


def proposal(data: bytes) -> None:
    """What is hashed reads back as what was proposed."""
    with suppress(ProposalError):
        read_upload(data)
    with suppress(ProposalError):
        HookEvent.parse(data)
    try:
        taken = parse_proposal(data)
    except ProposalError as refusal:
        str(refusal).encode()
        return
    assert jsontext.parse(jsontext.canonical(taken.payload).decode()) == taken.payload
    assert make_proposal(json.loads(jsontext.dump(taken.given()))) == taken


def front_matter(data: bytes) -> None:
    """No field is left in the file, where it would not be checked."""
    try:
        payload, files = lift("post.md", {}, {"post.md": data}, PROPERTIES)
    except ProposalError:
        return
    jsontext.canonical(payload)
    with suppress(ProposalError):  # What is left may begin with bytes that are no UTF-8 text.
        assert lift("post.md", {}, files, PROPERTIES)[0] == {}


def short_text(data: bytes) -> None:
    text = as_text(data)
    if span := _unless_refused(parse_duration, text):
        assert timedelta() < span <= timedelta(days=366)
    if written := _unless_refused(schedule.as_written, text):
        assert schedule.as_written(written) == written
        with suppress(ProposalError):
            stamp(schedule.instant(written, "Europe/Madrid"))
    for address in _unless_refused(parse_addresses, text) or ():
        assert parse_address(address) == address and address.isascii() and address.count("@") == 1


def chat_event(data: bytes, numbers: Numbers) -> None:
    for event in _unless_refused(whatsapp.split, data, "1", numbers) or ():
        _survives_the_spool(event, whatsapp.parse)
    if isinstance(handed := _unless_refused(bridge.posted, data), bridge.Handed):
        _survives_the_spool(handed.message, bridge.parse)
    with suppress(RecursionError):
        update = _unless_refused(json.loads, data)
        if event := _unless_refused(telegram.event, {"update": update, "earliest": 1}):
            _survives_the_spool(event, telegram.parse)


def _survives_the_spool(event: Incoming, parse: Callable[[bytes], Incoming]) -> None:
    """An event that cannot be read back, or handled, would take a stop in the same batch with it."""
    assert [parse(line) for line in event.raw.splitlines()] == [event]
    stamp(event.at - timedelta(hours=1)), stamp(event.at + timedelta(hours=1))
    if isinstance(event, Message):
        assert isinstance(event.cites, str | None)
        event.content_id()


def _unless_refused(parse: Callable, *arguments: object):
    try:
        return parse(*arguments)
    except ValueError:
        return None


def documents(folder: Path) -> Target:
    (config := folder / "gateway.toml").write_text(CONFIG)
    numbers = Numbers(app := App(config), WhatsApp(app))

    def read(data: bytes) -> None:
        for parse in (proposal, front_matter, short_text):
            parse(data)
        chat_event(data, numbers)

    def check(data: bytes) -> None:
        read(data)
        takes_linear_time(read, data, one_in=500)

    ana = {"id": 7}
    said = {"message_id": 2, "from": ana, "chat": ana, "date": 1800000000, "text": "ok"}
    sent = {"id": "a", "from": "5491155550100", "timestamp": "1800000000", "context": {"id": "b"}}
    messages = [
        sent | {"type": "text", "text": {"body": "ok"}},
        sent | {"type": "reaction", "reaction": {"emoji": "👍", "message_id": "b"}},
        sent | {"type": "interactive", "interactive": {"button_reply": {"id": "approve:1"}}},
    ]
    failure = sent | {"status": "failed", "recipient_id": "1", "errors": [{"code": 131047}]}
    value = {"metadata": {"phone_number_id": "1"}, "messages": messages, "statuses": [failure]}
    value["contacts"] = [{"user_id": "AR.1", "wa_id": "5491155550100"}]
    messages += [{"id": "c", "from_user_id": "AR.1", "timestamp": "1800000000", "type": "text", "text": {"body": "no"}}]
    asked = {"decision_scope": "mail", "summary": "Hi", "payload": {"a": [1, 2.5, 2**64, None], "é": {"b": "c"}}}
    reaction = said | {"user": ana, "new_reaction": [{"emoji": "👍"}]}
    seeds = [
        asked | {"risks": ["a"], "expires_in": "1h 30m", "key": "k", "not_before": "2027-01-05T09:00-03:00"},
        asked | {"files": {"a.md": "SGk="}, "binding": {"digests": {"file:a": "0" * 64}, "shown": {"file:a": "b"}}},
        {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": "ls"}, "cwd": "/"},
        {"update_id": 1, "message": said | {"reply_to_message": said}},
        {"update_id": 1, "edited_message": said | {"edit_date": 1800000001}},
        {"update_id": 1, "callback_query": {"id": "3", "from": ana, "message": said, "data": "approve:1"}},
        {"update_id": 1, "message_reaction": reaction},
        {"entry": [{"changes": [{"value": value}]}]},
        {"id": "a", "from": "ana", "at": "2027-01-05T09:00:00Z", "quoting": "b", "text": "ok", "unsure": True},
        {"id": 1, "from": 2, "at": 1800000000.5, "reaction": "👍"},
        {"keeps_for": 60},
    ]
    texts = ['---\ntitle: "A: b"\ntags: a, b\ndraft: no\nrank: 1.5\nmore:\n  - [a, {b: c}]\nnote: |\n  d\n---\n\nHi']
    texts += ["1 day, 2.5h", "2027-03-28 02:30:00.5", "2027-01-05t09:00z", '"Pérez, Ana" <Ana@año.example>; b@c.d']
    return Target(check, [text.encode() for text in [*map(json.dumps, seeds), *texts]], longest=4096, is_json=True)
