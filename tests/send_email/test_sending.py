"""From an approved preview to one real mail."""

from tests.bench import GATEWAY
from tests.send_email.office import attachments
from tests.site import ANA, GABRIEL, GAMA, SOFI, html_of, text_of


def test_recipients_get_the_body_and_attachments_that_the_preview_had(office, site):
    files = {"año 2026.pdf": bytes(range(256)), "notes.txt": b"one\ntwo\r\n.\n"}
    markdown = "Hola **Sofi**,\n\n- [the plan](https://example.org/plan)\n- día 2"
    run = office.propose(files, to="Sofía Pérez <Sofi@Example.net>", cc=[GAMA], bcc=[ANA], markdown=markdown)
    assert office.inbox() == []
    assert site.approve(run) == "done"

    preview, frozen = site.mails(run)[0], site.plan(run)["prepared"]
    for user in (SOFI, GAMA, ANA):
        [mail] = office.inbox(user)
        assert frozen["html"] in html_of(mail) and frozen["html"] in html_of(preview)
        assert text_of(mail) == "Hola Sofi,\n\n- the plan <https://example.org/plan>\n- día 2\n"
        assert attachments(mail) == attachments(preview) == files
        assert (mail["From"], mail["To"], mail["Cc"]) == (GATEWAY, f"Sofía Pérez <{SOFI}>", GAMA)
    assert office.fates(run) == {SOFI: "sent", GAMA: "sent", ANA: "sent"}
    assert site.result(run)["decided_by"] == [GABRIEL]
