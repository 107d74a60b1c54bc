"""Another program's mail through Gmail, by its API and by SMTP."""

import pytest

from gateway.core import whole_mail
from gateway.core.errors import ProposalError
from gateway.flow.propose import propose
from tests.bench import GATEWAY
from tests.site import ANA, GABRIEL, GAMA, SOFI

RAW = f'From: {GATEWAY}\r\nTo: "Pérez,  Sofi"\r\n\t<{SOFI}>\r\nSubject: Hola\r\n\r\n.Mañana.\r\n'.encode()


def frozen(gmail, recipients):
    gmail.scope("mail", approvers=[GABRIEL], executor="send_email")
    return propose(gmail.app, *whole_mail.proposal_of("mail", RAW, recipients), "script").run.id


@pytest.mark.slow
def test_whole_mail_reaches_its_envelope_unchanged(gmail):
    gmail.reply(run := frozen(gmail, [SOFI, GAMA]))
    gmail.poll()
    copies = {to: raw for to, raw in gmail.account.deliveries if to != GABRIEL}
    assert (gmail.state(run), set(copies)) == ("done", {SOFI, GAMA})
    head, _, body = RAW.partition(b"\r\n\r\n")
    assert all(head in raw and raw.endswith(b"\r\n\r\n" + body) for raw in copies.values())


@pytest.mark.slow
def test_api_is_not_given_a_mail_that_it_would_send_beyond_the_envelope(api):
    with pytest.raises(ProposalError, match=f"would also send it to {SOFI}"):
        frozen(api, [ANA])
