"""Who gets a receipt, and how it looks in an inbox's list."""

import pytest

from tests.site import ANA, CARLA, GABRIEL, text_of


@pytest.mark.parametrize(("words", "is_news"), [("reject", False), ("Request changes: v2", False), ("ok but v2", True)])
def test_only_the_one_who_plainly_declined_is_spared_the_receipt(site, words, is_news):
    site.scope(approvers=[GABRIEL, ANA])
    site.configure(audit_bcc=[CARLA])
    run = site.propose()
    site.reply(run, words)
    site.poll()
    assert [len(site.mails(run, user)) for user in (GABRIEL, ANA, CARLA)] == [1 + is_news, 2, 1]
    assert "Log head" in text_of(site.mails(run, CARLA)[0])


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


def test_colleagues_learn_why_it_was_rejected(site):
    site.scope(approvers=[GABRIEL, ANA])
    run = site.propose()
    site.reply(run, "No, the prices are not final", ANA)
    site.poll()
    assert f"{ANA} wrote: No, the prices are not final" in text_of(site.mails(run)[-1])
