"""Sending the card."""

import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest

from gateway.channels.whatsapp.provider import WhatsApp
from gateway.core.errors import ConfigError
from tests.chat.whatsapp.cloud import ANA_PHONE, GABRIEL_PHONE, TEMPLATE
from tests.site import ANA, GABRIEL, GAMA, SOFI, eventually


def propose_mail(site, to, **fields):
    site.scope("mail", approvers=[GABRIEL], executor="send_email")
    payload = {"to": to, "subject": fields.pop("subject", "Reunión"), "text": "Hola"}
    return site.propose(decision_scope="mail", payload=payload | fields.pop("payload", {}), **fields)


@contextmanager
def hanging_card(site, cloud):
    """Propose a run, whose card Meta delivers at once and confirms only when the block ends."""
    taken, released = threading.Event(), threading.Event()

    def hang(sent):
        if not taken.is_set():
            taken.set()
            released.wait()

    cloud.before_answering = hang
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(site.propose)
        try:
            assert taken.wait(60)
            yield sending
        finally:
            released.set()


def test_card_says_what_to_whom_and_until_when(site, phone):
    site.configure(language="es")
    card = phone.card(propose_mail(site, [SOFI], payload={"bcc": [GAMA]}, summary="Invitar"))
    for words in ("Invitar", "Asunto: Reunión", SOFI, GAMA, "Vence el"):
        assert words in card.text
    assert [id.partition(":")[0] for id in card.buttons] == ["approve", "changes", "reject"]


@pytest.mark.promise(9)
def test_no_reply_token_reaches_meta(site, cloud, gabriel):
    other = site.plan(site.propose())["reply_token"]
    site.script(f"echo {other}")
    run = site.propose(payload={"version": "2"})
    gabriel.press(gabriel.card(run))
    site.poll()
    assert len(cloud.requests) == 3
    assert "approve_" not in repr(cloud.requests)


@pytest.mark.parametrize("template", [None, TEMPLATE])
def test_crowded_card_fits_and_counts_what_it_leaves_out(site, phone, template):
    site.configure(language="es", whatsapp={"template": template})
    to = [f"someone.with.a.long.name.{number}@example.net" for number in range(40)]
    long = {"summary": "🚀" * 500, "subject": "📣" * 200, "risks": ["line\n" * 150] * 20}
    site.scope("mail", hold="10m", schedule_ahead="30d", require={GABRIEL: 1})
    long |= {"not_before": datetime.now(UTC) + timedelta(days=9), "requested_by": "x" * 90, "proposer": "p" * 60}
    text = phone.card(propose_mail(site, to, allow_duplicate=True, **long)).text
    shown = sum(address in text for address in to)
    assert shown > 0
    assert re.search(rf"Para: [^+]*\+{40 - shown} más en el correo", text)
    assert re.search(r"Riesgos: [^+]*\+\d+ más en el correo", text)
    assert "incluso a quienes ya recibieron" in text


def test_card_carries_the_warnings_of_the_mail(site, phone):
    site.approve(site.propose())
    assert "already ran" in phone.card(site.propose()).text


def test_later_mail_is_threaded_under_the_request_and_not_the_card(site, phone):
    run = site.propose()
    site.approve(run)
    request, receipt = site.mails(run)
    assert receipt["In-Reply-To"] == request["Message-ID"]
    assert (len(phone.cards), phone.texts) == (1, [])


@pytest.mark.parametrize("fault", ["down", "token"])
def test_failing_card_does_not_block_approval_by_mail(site, cloud, phone, monkeypatch, fault):
    if fault == "down":
        cloud.stop()
    else:
        monkeypatch.setenv("WHATSAPP_TOKEN", "expired")
    run = site.propose()
    assert site.approve(run) == "done"
    assert (len(site.mails(run)), phone.received) == (2, [])


def test_service_sends_the_card_for_an_agent_without_the_token(site, phone, monkeypatch):
    with monkeypatch.context() as agent:
        agent.delenv("WHATSAPP_TOKEN")
        site.propose()
    site.poll()
    assert len(phone.cards) == 1


@pytest.mark.parametrize("fault", [500, 130429])
def test_retry_sends_nobody_a_second_card(site, cloud, gabriel, ana, fault):
    cloud.faults[GABRIEL_PHONE].append(fault)
    run = site.propose()
    assert (len(gabriel.cards), len(ana.cards)) == (0, 1)
    ana.react(ana.card(run))
    site.poll()
    assert (len(gabriel.cards), len(ana.cards), list(site.run(run).yeses)) == (1, 1, ["ana"])


def test_unconfirmed_card_is_not_sent_again_and_its_buttons_work(site, cloud, gabriel):
    cloud.faults[GABRIEL_PHONE].append("silence")
    run = site.propose()
    site.restart()
    site.poll()
    gabriel.press(gabriel.card(run))
    site.poll()
    assert (len(gabriel.cards), site.effects()) == (1, [run])


def test_answer_that_beats_the_id_of_its_card_is_not_lost(site, cloud, gabriel):
    with hanging_card(site, cloud):
        gabriel.react(gabriel.cards[0])
        site.poll()
    site.poll()
    assert site.effects() == site.run_ids()


def test_bare_no_follows_a_thumb_that_had_to_wait_for_the_id_of_its_card(site, cloud, gabriel):
    site.propose(payload={"version": "2"})
    with hanging_card(site, cloud):
        gabriel.react(gabriel.cards[1])
        gabriel.say("no", at=time.time() + 5)
        site.poll()
    site.poll()
    assert site.effects() == []


@pytest.mark.slow
def test_hanging_card_holds_up_neither_a_yes_by_mail_nor_a_stop_by_chat(site, cloud, gabriel):
    site.scope("other", approvers=[ANA], executor="script", command=["./deploy.sh"])
    mailed, stopped = site.propose(decision_scope="other"), site.propose(payload={"version": "3"})
    with hanging_card(site, cloud) as sending:
        gabriel.press(gabriel.card(stopped))
        gabriel.say("pará")
        site.reply(mailed, user=ANA)
        site.poll()
        assert (site.effects(), sending.running()) == ([mailed], True)
    site.poll()
    assert (site.effects(), site.state(stopped)) == ([mailed], "pending")


def test_template_is_used_until_the_person_has_written(site, gabriel):
    site.configure(whatsapp={"template": TEMPLATE})
    gabriel.say("hola", at=time.time() - 25 * 3600)
    site.poll()
    run = site.propose()
    gabriel.press(gabriel.card(run))
    site.poll()
    site.propose(payload={"version": "2"})
    assert ([card.form for card in gabriel.cards], site.effects()) == (["template", "interactive"], [run])


@pytest.mark.parametrize("window", ["refuse", "fail"])
def test_closed_window_gets_one_template_however_meta_reports_it(site, cloud, gabriel, window):
    site.configure(whatsapp={"template": TEMPLATE})
    gabriel.say("hola")
    site.poll()
    gabriel.window = window
    run = site.propose()
    for _ in range(2):
        cloud.deliver(*cloud.late)
        site.poll()
    assert [request["type"] for request in cloud.requests] == ["interactive", "template"]
    gabriel.react(gabriel.card(run))
    site.poll()
    assert site.effects() == [run]


def test_card_lost_to_the_window_names_the_remedy_and_cannot_be_approved(site, cloud, gabriel, caplog):
    gabriel.window = "fail"
    site.propose()
    cloud.deliver(*cloud.late)
    gabriel.say("sí", at=time.time() + 2)
    site.poll()
    assert "Set whatsapp.template" in caplog.text
    assert site.effects() == []


@pytest.mark.parametrize(
    ("listed", "reached_at", "writes_as"),
    [
        ("+5491155550142", "+541155550142", "5491155550142"),
        ("+525555550142", "+525555550142", "5215555550142"),
        ("+5215555550142", "+525555550142", "525555550142"),
        ("+5511985550142", "+5511985550142", "551185550142"),
        ("+2250555550142", "+2250555550142", "22555550142"),  # Known only from Meta's answer to the send.
    ],
)
@pytest.mark.slow
def test_number_that_whatsapp_spells_otherwise_is_still_heard(site, cloud, gabriel, listed, reached_at, writes_as):
    site.configure(people={"gabriel": {"whatsapp": listed}})
    phone = cloud.phone(reached_at, wa_id=writes_as)
    run = site.propose()
    phone.say("sí")
    site.poll()
    assert (site.effects(), site.run(run).replies[0].data["sender"]) == ([run], listed)


def test_doctor_finds_that_no_app_is_subscribed(site, cloud, phone):
    site.configure(whatsapp={"business_account_id": 102290129340398})
    (failure,) = (one for one in WhatsApp(site.app).diagnose() if one.status == "failure")
    assert "/102290129340398/subscribed_apps" in failure.remedy
    cloud.subscribed_apps.append({"whatsapp_business_api_data": {"id": "1"}})
    assert {one.status for one in WhatsApp(site.app).diagnose()} == {"ok"}


def test_one_phone_listed_in_both_forms_is_no_quorum(site, cloud, gabriel, ana):
    site.configure(people={"gabriel": {"whatsapp": "+5491155550142"}, "ana": {"whatsapp": "+541155550142"}})
    phone = cloud.phones["541155550142"] = cloud.phone("+5491155550142")
    run = site.propose()
    for card in phone.cards:
        phone.press(card)
    site.poll()
    assert (len(phone.cards), site.state(run)) == (2, "pending")


def test_escalation_brings_a_card_to_the_further_approver_alone(site, cloud, gabriel):
    site.configure(people={"ana": {"emails": [ANA], "whatsapp": ANA_PHONE}})
    site.scope(escalate_after="50ms", escalate_to=["ana"])
    ana, run = cloud.phone(ANA_PHONE), site.propose()
    eventually(lambda: site.poll() or ana.cards)
    ana.press(ana.card(run))
    site.poll()
    assert (len(gabriel.received), site.effects()) == (1, [run])


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("api_url", "http://graph.example.org/v26.0"),
        ("phone_number_id", "+1 555 555 0100"),
        ("listen", "8791"),
        ("token_env", "EAAG" + "x" * 150),
    ],
)
def test_bad_setting_is_named(site, phone, key, value):
    site.configure(whatsapp={key: value})
    with pytest.raises(ConfigError, match=f"whatsapp.{key}: "):
        site.app  # noqa: B018
