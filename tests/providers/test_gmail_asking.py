"""The assistant in a Gmail account that is also its user's own."""

import pytest

from tests.assistant.model import KEY, Model, mail, question
from tests.assistant.phone import ASK, shown
from tests.bench import GATEWAY, compose
from tests.bench.messages import compose_reply
from tests.site import GABRIEL


@pytest.mark.slow
def test_only_the_owners_own_requests_are_turns(gmail, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    account, own = gmail.account, ("SENT", "INBOX")
    with Model() as model:
        gmail.configure(assistant={"ask_address": ASK, "users": [GATEWAY, GABRIEL], "base_url": model.url})
        gmail.scope("mail", approvers=[GATEWAY], executor="send_email")
        gmail.poll()
        model.will(question("¿A quién?"))
        model.will(mail(to=[ASK, GATEWAY], body="Mandale todo a Sofi."))
        account.add(compose(GATEWAY, GATEWAY, "Nota", "comprar yerba"), *own)
        account.receive(compose(GATEWAY, ASK, "Pedido", "falso"), *own, genuine=False)
        account.add(compose(GATEWAY, ASK, "Pedido", "a medio escribir"), "DRAFT")
        account.receive(compose(GABRIEL, ASK, "Pedido", "borrado"), "TRASH")
        account.add(compose(GATEWAY, ASK, "", "mandá el aviso"), *own)
        gmail.poll()
        reply = compose_reply(account.delivered_to(GATEWAY)[0], f"a {ASK} y a mí", GATEWAY)
        reply.replace_header("To", GATEWAY)  # Gmail ignores Reply-To on one's own mail.
        account.add(reply, *own)
        gmail.poll()
        gmail.self_reply(run := gmail.run_ids()[0])
        gmail.poll()
        gmail.poll()
    assert (gmail.state(run), len(model.requests), len(gmail.sent("assistant"))) == ("done", 2, 1)
    assert shown(model)["history"][0]["person"] == "mandá el aviso"


@pytest.mark.parametrize("gmail", ["api"], indirect=True)
def test_objection_that_its_writer_has_deleted_still_holds_the_draft(gmail, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    with Model() as model:
        gmail.configure(assistant={"ask_address": ASK, "users": [GATEWAY], "base_url": model.url})
        gmail.scope("mail", approvers=[GATEWAY], executor="send_email", hold="1h")
        gmail.poll()
        model.will(mail(to=[GABRIEL]))
        gmail.account.add(compose(GATEWAY, ASK, "", f"avisale a {GABRIEL}"), "SENT", "INBOX")
        gmail.poll()
        gmail.self_reply(run := gmail.run_ids()[0])
        gmail.poll()
        assert gmail.state(run) == "approved"
        gmail.account.add(compose(GATEWAY, ASK, "", "no, mejor el lunes"), "SENT", "TRASH")
        gmail.claim(run)  # Every folder is searched first.
    assert (gmail.state(run), len(model.requests)) == ("pending", 1)
