"""Who gets a receipt, and how it looks in an inbox's list."""

import pytest

from gateway.audit.verify.receipt import read_receipt, read_receipts
from tests.bench import compose
from tests.site import ANA, CARLA, GABRIEL, GAMA, SOFI, text_of


@pytest.mark.parametrize(("words", "is_news"), [("reject", False), ("Request changes: v2", False), ("ok but v2", True)])
def test_only_the_one_who_plainly_declined_is_spared_the_receipt(site, words, is_news):
    site.scope(approvers=[GABRIEL, ANA])
    site.configure(audit_bcc=[CARLA])
    run = site.propose()
    site.reply(run, words)
    site.poll()
    assert [len(site.mails(run, user)) for user in (GABRIEL, ANA, CARLA)] == [1 + is_news, 2, 1]
    assert "Log head" in site.mails(run, CARLA)[0]["X-Approval-Gateway-Proof"]
    assert f"Decided by: {GABRIEL}" in text_of(site.mails(run, CARLA)[0])


def test_endings_differ_in_the_list_keep_the_thread_and_have_no_english_in_spanish(site):
    site.configure(language="es")
    site.script('grep -q bien || { echo "sin red" >&2; exit 3; }')
    runs = [site.propose(payload={"va": word}) for word in ("bien", "mal")]
    for run in runs:
        site.approve(run)
    receipts = [site.mails(run)[-1] for run in runs]
    names = [mail["From"].addresses[0].display_name for mail in receipts]
    assert names == ["✅ Hecho - Aprobaciones", "❌ Falló - Aprobaciones"]
    assert receipts[1]["Subject"] == f"Re: {site.request(runs[1])['Subject']}"
    assert "El script terminó con el código 3. sin red" in text_of(receipts[1])


def test_receipt_says_what_was_done_and_nothing_that_its_reader_knows(site):
    site.configure(language="es", people={"Sofi": {"emails": [SOFI]}, "g": {"name": "Gama", "emails": [GAMA]}})
    site.scope("mail", approvers=[GABRIEL], executor="send_email")
    payload = {"to": [f"El banco <{SOFI}>", GAMA], "subject": "Hola", "text": "Nos vemos"}
    site.approve(run := site.propose(decision_scope="mail", summary="Avisar", payload=payload))
    assert text_of(site.mails(run)[-1]).split() == ["✅", "Enviado", "a", "Sofi", "y", "Gama", "Avisar"]


def test_edit_by_reply_is_answered_by_the_new_request_alone(site):
    site.scope(approvers=[GABRIEL, ANA])
    site.reply(site.propose(payload={"day": "Thursday"}), "Thursday -> Friday")
    site.poll()
    assert [[mail["Subject"][:8] for mail in site.bench.messages(user)] for user in (GABRIEL, ANA)] == [
        ["[REVIEW]"] * 2
    ] * 2


def test_receipt_that_is_forwarded_as_an_attachment_still_pins_the_log(site, tmp_path):
    site.approve(run := site.propose())
    (forward := compose(GABRIEL, ANA, "Fwd", "For the audit")).add_attachment(site.mails(run)[-1])
    (tmp_path / "forward.eml").write_bytes(forward.as_bytes())
    assert read_receipt(tmp_path / "forward.eml", run) in {event.hash for event in site.run(run).events}


def test_footer_that_counts_no_runs_does_not_make_a_receipt_of_every_head_above_it(tmp_path):
    heads = "".join(f"20270105T090000Z-6m3vvmdh Log head (event 2): {digit * 64}\n" for digit in "ab")
    (tmp_path / "receipt.eml").write_text(f"Subject: Done\n\n{heads}Runs: [0]\n")
    assert [receipt.head for receipt in read_receipts(tmp_path)] == ["b" * 64]


def test_colleagues_learn_why_it_was_rejected(site):
    site.scope(approvers=[GABRIEL, ANA])
    run = site.propose()
    site.reply(run, "No, the prices are not final", ANA)
    site.poll()
    assert f"{ANA} wrote: No, the prices are not final" in text_of(site.mails(run)[-1])
