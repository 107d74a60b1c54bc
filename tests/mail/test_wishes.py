"""Asking again, settling and small edits, by mail."""

import time

import pytest

from gateway.audit.verify import verify_run
from gateway.core import reply_commands
from gateway.core.approval import Outcome
from gateway.core.states import State
from gateway.flow import execute, freeze, manage
from gateway.replies import read_text
from tests.audit.rewrite import rewritten
from tests.bench import GATEWAY
from tests.bench.messages import on_the_wire
from tests.mail.test_letters import link_of, press
from tests.site import ANA, GABRIEL, MALLORY, SOFI, html_of, text_of


class Killed(BaseException):
    pass


def expired(site, **fields):
    run = site.lapsed(**fields)
    site.poll()
    return run


def unknown(site):
    site.script("kill -9 $$")
    run = site.propose(summary="Pay R&D 100%")
    assert site.approve(run) == "unknown"
    return run


def tap(site, mail, label):
    press(site, mail, label)
    site.poll()


@pytest.mark.parametrize(("language", "label"), [("en", "Ask again"), ("es", "Pedir de nuevo")])
@pytest.mark.slow
def test_expiry_is_asked_again_once_by_its_button(site, language, label):
    site.configure(language=language)
    receipt = site.mails(run := expired(site))[-1]
    tap(site, receipt, label)
    again = site.run(run).successor
    assert (site.run(again).terms.renews, site.run(again).frozen.asked["by"]) == (run, GABRIEL)
    assert (len(site.mails(run)), len(site.mails(again)) >= 1, site.effects()) == (2, True, [])
    tap(site, receipt, label)
    assert (len(site.run_ids()), len(site.mails(run)), site.run(again).replies) == (2, 3, [])
    assert verify_run(site.runs / run).ok


@pytest.mark.parametrize(
    ("language", "label", "other", "state"),
    [("en", "It went out", "It did not", "done"), ("es", "No salió", "Sí salió", "failed")],
)
def test_unknown_is_settled_once_by_its_buttons(site, language, label, other, state):
    site.configure(language=language)
    receipt = site.mails(run := unknown(site))[-1]
    assert "Pay" not in link_of(receipt, label)
    tap(site, receipt, label)
    assert [site.result(run)[key] for key in ("status", "reason", "by")] == [state, "resolved", GABRIEL]
    assert ("Pedir de nuevo" in html_of(site.mails(run)[-1])) == (state == "failed")
    tap(site, receipt, other)
    assert (site.state(run), len(site.mails(run))) == (state, 4)
    assert verify_run(site.runs / run).ok
    with rewritten(site.runs / run, keep_receipt=True) as draft:
        draft.last("wished")["data"]["person"] = MALLORY
    assert "rests on no verified reply" in " ".join(verify_run(site.runs / run).problems)


def test_run_whose_script_is_alive_is_not_called_failed(site):
    run = unknown(site)
    with site.app.store.folder(run).worker_lock():
        site.bench.reply(site.mails(run)[-1], "It did not", GABRIEL)
        site.poll()
    assert site.state(run) == "unknown"
    assert "still running" in text_of(site.mails(run)[-1])


@pytest.mark.promise(2)
def test_wish_needs_the_proof_of_a_yes(site):
    site.scope(approvers=[GABRIEL, ANA])
    run = unknown(site)
    site.scope(approvers=[GABRIEL])
    site.reply(run, "it went out", MALLORY)
    site.reply(run, "it went out", ANA)
    site.bench.deliver(GATEWAY, on_the_wire(site.draft_reply(run, "it went out")))
    site.reply(run, "it went out", To=SOFI, Cc=GATEWAY)
    site.reply(run, "it went out", Subject=f"Fwd: {site.request(run)['Subject']}")
    site.reply(run, "it went out, I think")
    site.reply(run, "it went out?")
    site.poll()
    assert (site.state(run), len(site.refusals(run))) == ("unknown", 7)
    site.reply(run, "It went out, thanks.\n\nSent from my iPhone")
    site.poll()
    assert site.state(run) == "done"


def test_wish_from_before_the_ending_is_refused(site):
    run = unknown(site)
    site.reply(run, "ask again")
    time.sleep(1.1)
    manage.resolve(site.app, run, State.FAILED, "operator")
    site.poll()
    assert site.run_ids() == [run]


@pytest.mark.promise(7)
def test_kill_after_the_new_run_is_frozen_asks_once(site, monkeypatch):
    run = site.propose(payload={"day": "jueves"})
    site.reply(run, "jueves -> viernes")

    def dying(*_):
        raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(freeze, "link_to_parent", dying)
        site.poll()
    site.restart()
    site.poll()
    assert (len(site.run_ids()), "not_granted" in site.run(run).last) == (2, False)


@pytest.mark.parametrize(
    "typed", ["jueves -> viernes", "Jueves → viernes\n\nGracias", 'Pedir cambios:\n"jueves" -> "viernes"']
)
@pytest.mark.slow
def test_word_that_stands_once_is_changed_and_asked_again(site, typed):
    site.scope("mail", approvers=[GABRIEL], executor="send_email")
    mail = {"to": [SOFI], "subject": "Reunión", "markdown": "Nos vemos el **jueves**."}
    site.reply(run := site.propose(decision_scope="mail", summary="Cita del jueves", payload=mail, key="k"), typed)
    site.poll()
    again = site.run(run).successor
    plan = site.plan(again)
    assert (plan["payload"], plan["summary"]) == (mail | {"markdown": "Nos vemos el **viernes**."}, "Cita del viernes")
    assert ">viernes</strong>" in html_of(site.request(again))
    assert (site.state(run), len(site.mails(run)), site.bench.messages(SOFI)) == ("changes_requested", 1, [])
    assert site.approve(again) == "done"
    assert "viernes" in text_of(site.bench.messages(SOFI)[0])


def test_edit_reaches_a_file_and_passes_the_scopes_check(site):
    site.script('! grep -q Sunday "$GATEWAY_FILES/post.md"', "check.sh")
    site.scope(check=["./check.sh"])
    site.reply(run := site.propose(files={"post.md": b"On Monday.\r\n", "logo.png": b"\x89Monday"}), "Monday -> Friday")
    site.poll()
    again = site.run(run).successor
    assert (site.runs / again / "files" / "post.md").read_bytes() == b"On Friday.\r\n"
    site.reply(again, "Friday -> Sunday")
    site.poll()
    assert (site.state(again), site.run(again).successor) == ("changes_requested", None)


def test_edit_that_is_not_certain_goes_to_the_agent_and_says_so(site):
    site.scope("call", approvers=[GABRIEL], executor="caller")
    twice, call = (
        site.propose(payload={"a": "jueves", "b": ["el jueves"]}),
        site.propose(decision_scope="call", payload={"a": "jueves"}),
    )
    for run in (twice, call):
        site.reply(run, "jueves -> viernes")
    site.poll()
    assert [(site.result(run)["words"], site.run(run).successor) for run in (twice, call)] == [
        ("jueves -> viernes", None)
    ] * 2
    assert "appears 2 times" in text_of(site.mails(twice)[-1])


@pytest.mark.parametrize(
    ("text", "old"), [("1,500 pesos", "500"), ("ana@example.com", "ana"), ("at 10:30", "10"), ("sol y soles", "so")]
)
def test_part_of_a_word_or_number_is_not_replaced(text, old):
    with pytest.raises(ValueError, match="0 times"):
        reply_commands.edited([text], old, "x")


@pytest.mark.parametrize(
    ("typed", "edit"),
    [
        ("cancelar -> confirmar", ["cancelar", "confirmar"]),
        ("no => sí", ["no", "sí"]),
        ("jueves -> viernes, gracias", ["jueves", "viernes"]),
        ("'jueves' → 'viernes'.", ["jueves", "viernes"]),
        ("Saludos -> Muchas gracias", ["Saludos", "Muchas gracias"]),
        ('ACME -> "ACME S.A."', ["ACME", "ACME S.A."]),
        ("jueves -> viernes?", None),
    ],
)
def test_edit_takes_the_words_as_they_were_meant(typed, edit):
    assert read_text(typed).edits == ((tuple(edit),) if edit else ())


def test_edit_of_a_recipient_does_not_change_the_text_alone(site):
    site.scope("mail", approvers=[GABRIEL], executor="send_email")
    run = site.propose(decision_scope="mail", payload={"to": [SOFI], "subject": "Hi", "text": f"You are {SOFI} here."})
    site.reply(run, f"{SOFI} -> {ANA}")
    site.poll()
    assert (site.state(run), site.run(run).successor) == ("changes_requested", None)


def test_run_that_reported_late_is_not_asked_again(site):
    site.scope("call", approvers=[GABRIEL], executor="caller")
    site.approve(run := site.propose(decision_scope="call"))
    claim = execute.claim_as_caller(site.app, run, leased=False)
    claim.worker.release()
    site.poll()
    tap(site, site.mails(run)[-1], "It did not")
    failed = site.mails(run)[-1]
    execute.record(site.app, run, claim.ticket, Outcome(State.DONE))
    tap(site, failed, "Ask again")
    assert site.run_ids() == [run]
    assert any("It was not asked again" in text_of(mail) for mail in site.mails(run))
