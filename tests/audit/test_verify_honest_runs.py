"""Runs that took an unusual way, with nothing altered. A false alarm would teach people to ignore `verify`."""

import time

import pytest

from gateway.audit.verify import verify_run
from tests.site import ANA, CARLA, GABRIEL, SOFI

pytestmark = pytest.mark.promise(8)


def assert_clean(site, run, state="done"):
    report = verify_run(site.runs / run)
    assert (report.state, report.problems, report.notes, report.interrupted) == (state, [], [], [])
    return report


@pytest.mark.parametrize(
    "body",
    [
        {"text": "Año\r\nnuevo\u00a0=20\n.\nFrom here\t" + "é" * 2000},
        {"html": "<html><body><p>1 &lt; 2 <b>ñ</b></p><pre>&lt;/body&gt;\n x</pre></body></html>"},
    ],
)
def test_mail_that_encoding_reshapes_is_still_the_plans(site, body):
    site.scope("mail", approvers=[GABRIEL], executor="send_email")
    files = {"z.txt": b"a\nb\r\n", "página.html": b"<p>", "old.eml": b"Subject: x\n\ny", "empty": b""}
    payload = {"to": [f"Sofía <{SOFI.upper()}>"], "bcc": [ANA], "subject": "¿Sí,  o no? 🎉 " * 12, **body}
    run = site.propose(files, decision_scope="mail", payload=payload)
    site.approve(run)
    assert any("has the plan's subject" in claim for claim in assert_clean(site, run).proved)


def test_start_that_was_handed_back_is_no_second_start(site):
    site.scope("mail", approvers=[GABRIEL], executor="send_email")
    run = site.propose(decision_scope="mail", payload={"to": [SOFI], "subject": "Launch", "text": "Friday"})
    site.reply(run)
    site.bench.faults.tempfail_before_data = 1
    site.poll()
    site.restart()
    site.poll()
    assert any("1 start(s) that were handed back" in claim for claim in assert_clean(site, run).unproved)


def test_escalated_withdrawn_and_renewed_yes_in_spanish_verifies_by_its_receipt(site, gateway, tmp_path):
    site.configure(language="es")
    site.scope(approvers=[GABRIEL, ANA], quorum=2, escalate_after="1ms", escalate_to=[CARLA])
    run = site.propose()
    time.sleep(0.002)
    for words in ("Sí", "Esperá, ¿qué versión es?", "Dale"):
        site.reply(run, words)
        site.poll()
    site.bench.reply(site.mails(run, CARLA)[0], "De acuerdo", CARLA)
    site.poll()
    assert_clean(site, run)
    (tmp_path / "recibo.eml").write_bytes(site.mails(run, CARLA)[-1].as_bytes())
    assert gateway("verify", site.runs / run, "--receipt", "recibo.eml").code == 0
