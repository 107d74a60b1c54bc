"""What an agent may write, and what it is told when it may not."""

import jsonschema
import pytest

from gateway.core.errors import ProposalError
from gateway.executors.send_email import PAYLOAD_SCHEMA
from gateway.executors.send_email.payload import Payload
from tests.site import GAMA, SOFI

TOKEN = "approve_k7m2q9x4t6w3z5r2abcd"


def test_addresses_are_read_as_people_write_them(office):
    for to, shown in [
        (" SOFI@Example.net ", [SOFI]),
        (f"{SOFI}, Gama <{GAMA}>;", [SOFI, f"Gama <{GAMA}>"]),
        ([f"Pérez, Sofi <{SOFI}>", f'"Ruiz, Gama" <{GAMA}>'], [f"Pérez, Sofi <{SOFI}>", f"Ruiz, Gama <{GAMA}>"]),
        ([f'"boss@example.com" <{SOFI}>'], [SOFI]),
        (["ana@españa.example"], ["ana@xn--espaa-rta.example"]),
    ]:
        assert list(map(str, office.prepare(to=to).to)) == shown


def test_someone_named_twice_gets_one_copy(office):
    mail = office.prepare(to=[SOFI, "a.na@gmail.com"], cc=[SOFI.upper(), GAMA], bcc=["ana+x@gmail.com"])
    assert mail.recipients == (SOFI, "a.na@gmail.com", GAMA)


def test_payload_stays_in_the_plan_as_it_was_proposed(office, site):
    payload = {"to": "SOFI@example.net", "subject": " Hi ", "html": "<p onclick=x>Hi"}
    assert site.plan(office.propose(**payload))["payload"] == payload


def test_schema_and_parser_do_not_drift_apart(office):
    assert set(PAYLOAD_SCHEMA["properties"]) == set(Payload.model_fields)
    jsonschema.validate(office.proposal(cc=GAMA)["payload"], PAYLOAD_SCHEMA)


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        ({"to": []}, "no recipient"),
        ({"to": ["Sofi"]}, "not a mail address"),
        ({"to": [{"address": SOFI}]}, "list of strings"),
        ({"to": f"{SOFI}\r\nBcc: {GAMA}"}, "to: "),
        ({"to": f"=?utf-8?q?a=0D=0ABcc:_x?= <{SOFI}>"}, "one line"),
        ({"bcc": [f"p{n}@example.net" for n in range(100)]}, "limit is 100"),
        ({"subject": None}, "subject: is required"),
        ({"subject": " "}, "must not be empty"),
        ({"subject": f"Hi\nBcc: {GAMA}"}, "one line"),
        ({"subject": "=?utf-8?q?a=0D=0ABcc:_x@y.test?="}, "one line"),
        ({"subject": "Hi \u202eereht"}, "invisible"),
        ({"in_reply_to": "<a@b>\r\nBcc: c@d"}, "not a Message-ID"),
        ({"text": None}, "exactly one"),
        ({"text": "Hi", "html": "<p>Bye</p>"}, "exactly one"),
        ({"text": " \n"}, "no visible words"),
        ({"from": GAMA}, "gateway's own address"),
        ({"subjet": "Hi"}, "did you mean 'subject'"),
        ({"html": "<div>" * 300 + "Hi"}, "nested"),
        ({"html": "<b>" * 60 + "Hi"}, "too many elements open"),
        ({"html": "<br>" * 10_001 + "Hi"}, "10000 HTML elements"),
        ({"html": f'<p><a href="https://example.org/{"a" * 9000}">' + "<p>Hi" * 300}, "repeats"),
        ({"markdown": f"[a]: /{'a' * 9000}\n\n" + "[a] " * 300}, "Markdown repeats"),
        ({"markdown": "![" * 10_001}, "Markdown has more than"),
        ({"markdown": "|a" * 200 + "\n" + "|-" * 200 + "\rb" * 200}, "Markdown has more than"),
        ({"subject": f"Re: [{TOKEN}]"}, "reply token"),
        ({"html": TOKEN.replace("_", "&#95;<b></b>")}, "reply token"),
        ({"markdown": f"[Hi](https://example.org/{TOKEN.replace('_', '%5F')})"}, "reply token"),
        ({"files": {"old.eml": TOKEN.encode()}}, "reply token"),
    ],
)
def test_bad_mail_is_refused_with_its_cause(office, site, payload, cause):
    with pytest.raises(ProposalError, match=cause) as refusal:
        office.propose(**payload)
    assert "\n" not in str(refusal.value)
    assert site.run_ids() == []


@pytest.mark.parametrize("key", ["in_reply_to", "references"])
def test_mail_cannot_join_the_thread_of_a_request(office, site, key):
    request = site.request(site.propose())
    with pytest.raises(ProposalError, match="thread of a request"):
        office.propose(**{key: str(request["Message-ID"])})


def test_mail_can_follow_up_one_that_the_gateway_sent(office):
    office.send()
    first = str(office.inbox()[0]["Message-ID"])
    office.send(text="Any news?", in_reply_to=first)
    assert office.inbox()[1]["References"] == first
