"""What a person gave once need not be given again, and nothing that they attach is dropped in silence."""

import pytest

from tests.assistant.model import mail
from tests.assistant.phone import shown
from tests.bench.messages import compose_reply
from tests.site import ANA, GABRIEL, MALLORY, text_of


def drafted(site, phone, model, text, to):
    model.will(mail([to], subject=text[:20], body=text, task=text, summary=text))
    phone.send(phone.write(text))
    site.poll()
    return phone.open_runs()


@pytest.mark.parametrize("answer", ["dale", pytest.param("no", marks=pytest.mark.slow)])
def test_typed_address_is_a_contact_once_a_mail_to_it_was_approved(site, phone, model, answer):
    (run,) = drafted(site, phone, model, f"Avisale a Anita Ruiz ({ANA}) que llego tarde", ANA)
    site.reply(run, answer)
    site.poll()
    runs = drafted(site, phone, model, "Contale a Anita el resultado del partido de ayer", "Anita")
    assert [site.plan(run)["payload"]["to"] for run in runs] == [[ANA]] * (answer == "dale")
    assert (ANA in shown(model).get("further_contacts", {})) == (answer == "dale")


@pytest.mark.slow
def test_address_from_a_forwarded_mail_is_not_remembered(site, phone, model):
    model.will(mail([], use_forwarded="reply"))
    phone.send(phone.forward("contestale que sí"))
    site.poll()
    assert site.approve(*phone.open_runs()) == "done"
    assert drafted(site, phone, model, "Mandale el contrato", MALLORY) == []
    assert "further_contacts" not in shown(model)


@pytest.mark.parametrize("is_taken", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_file_in_a_reply_to_the_preview_reaches_the_new_draft_or_is_named(site, office, model, is_taken):
    model.will(mail())
    model.will(mail(body="Va el comprobante.", attachments=["pago.pdf"] * is_taken))
    reply = compose_reply(site.request(old := office.ask()[0]["run_id"]), "agregale este comprobante", GABRIEL)
    reply.add_attachment(b"%PDF-1.7", "application", "pdf", filename="pago.pdf")
    site.bench.send(reply, GABRIEL)
    site.poll()
    new = site.run(old).successor
    assert [file["name"] for file in site.plan(new)["files"]] == ["pago.pdf"] * is_taken
    assert ("is not in this version: pago.pdf" in text_of(site.request(new))) != is_taken
