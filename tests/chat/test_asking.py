"""The chat as a way to the assistant."""

import pytest

from gateway.channels.mail.labels import filings
from tests.assistant.model import mail, question, reply
from tests.chat.bridge import Bridge
from tests.chat.telegram import Telegram
from tests.site import GABRIEL, SOFI, text_of

one_provider = pytest.mark.parametrize("chat", [Telegram], indirect=True, ids=["telegram"])


@pytest.fixture(autouse=True)
def assistant(site, model, phone):
    site.configure(
        assistant={"users": ["gabriel"]},
        people={"sofi": {"emails": [SOFI]}},
        scopes={"mail": {"approvers": [GABRIEL], "executor": "send_email"}},
    )


@pytest.mark.slow
def test_request_is_answered_in_the_chat_and_a_yes_to_its_question_approves_no_card(site, chat, gabriel, model):
    other = site.propose()
    model.will(question("¿El jueves?"))
    model.will(mail(to=["Sofi"]))
    gabriel.say("mandale un saludo a Sofi")
    site.poll()
    assert gabriel.wait_for("¿El jueves?")
    yes = gabriel.say("sí")
    site.poll()
    chat.deliver(yes)
    site.poll()
    assert (site.run(other).replies, len(site.run_ids()), "¿El jueves?" in str(model.saw())) == ([], 2, True)
    gabriel.react(gabriel.cards[-1])
    site.poll()
    assert len(site.bench.messages(SOFI)) == 1


@one_provider
@pytest.mark.parametrize(
    ("words", "state"),
    [
        ("frená todo", "pending"),
        ("che, esperá que falta algo", "pending"),
        ("me arrepentí", "pending"),
        ("¿qué hora es?", "approved"),
    ],
)
def test_what_could_be_a_stop_stops_first_and_a_plain_request_does_not(site, gabriel, model, words, state):
    site.scope(hold="1h")
    run = site.propose()
    model.will(reply("Bueno."))
    gabriel.press(gabriel.cards[0])
    gabriel.say(words)
    site.poll()
    assert (site.state(run), "Bueno." in gabriel.received[-1].text) == (state, True)


@one_provider
def test_yes_to_the_only_card_is_no_request_and_a_colleague_is_no_user(site, gabriel, ana, model):
    run = site.propose()
    gabriel.say("dale")
    ana.say("mandale un saludo a Sofi")
    site.poll()
    assert (list(site.run(run).yeses), list(site.runs.glob(".state/asks/known/*"))) == (["gabriel"], [])


def answers(site, phone, words, **options):
    """All that the chat gets in return."""
    had = len(phone.received)
    phone.say(words, **options)
    site.poll()
    return [sent.text for sent in phone.received[had:]]


@pytest.mark.slow
@pytest.mark.promise(10)
def test_mail_with_one_change_costs_two_cards_and_the_receipt(site, gabriel, model):
    model.will(mail(to=["Sofi"], body="See you on Thursday"))
    (first,) = answers(site, gabriel, "tell Sofi about the meeting")
    model.will(mail(to=["Sofi"], body="See you on Friday"))
    (second,) = answers(site, gabriel, "change it to Friday", quoting=gabriel.cards[-1])
    (receipt,) = answers(site, gabriel, "dale")
    assert ("> See you on Thursday" in first, "Thursday → Friday" in second, "Sent to sofi" in receipt) == (True,) * 3
    assert not any(word in first + second + receipt for word in ("gabriel", "doubt", "bridge:", "telegram:"))
    assert [text_of(each).strip() for each in site.bench.messages(SOFI)] == ["See you on Friday"]


@one_provider
@pytest.mark.slow
@pytest.mark.promise(3)
@pytest.mark.parametrize("beside", ["a second draft", "a question", "an agent's card"])
def test_bare_yes_approves_nothing_unless_one_card_is_all_that_came(site, gabriel, model, beside):
    more = {
        "a second draft": [mail(to=["gabriel"], subject="Note", body="Buy tea")],
        "a question": [question("Ana too?")],
    }
    model.will(mail(to=["Sofi"]), *more.get(beside, []))
    answers(site, gabriel, "write to Sofi, and more")
    if beside not in more:
        site.propose()
    model.will(reply("Which one?"))
    assert answers(site, gabriel, "dale") == ["Which one?"]
    assert {site.state(run) for run in site.run_ids()} == {"pending"}


@one_provider
@pytest.mark.slow
@pytest.mark.promise(10)
@pytest.mark.parametrize("words", ["stop everything", "I regret that"])
def test_stop_to_the_assistant_gets_one_answer(site, gabriel, model, words):
    site.scope(hold="1h")
    site.propose()
    answers(site, gabriel, "approve", quoting=gabriel.cards[-1])
    model.will(reply("As you wish."))
    (answer,) = answers(site, gabriel, words)
    assert ("1 request is held" in answer, "As you wish." in answer) == (True, True)


@pytest.mark.slow
@pytest.mark.promise(10)
@pytest.mark.parametrize("chat", [Bridge], indirect=True, ids=["bridge"])
def test_voice_note_gets_one_answer_and_no_mail(site, gabriel):
    assert answers(site, gabriel, "") == [
        "I cannot hear audio or take files here, and read only typed words. Send a file by mail."
    ]
    run = site.propose()
    (answer,) = answers(site, gabriel, "", quoting=gabriel.cards[-1])
    assert ("cannot hear audio" in answer, len(site.mails(run))) == (True, 1)


@one_provider
@pytest.mark.slow
@pytest.mark.parametrize("in_chat", [True, False])
def test_mail_that_repeats_the_chat_is_filed_as_read(site, gabriel, in_chat):
    site.script("exit 1")
    run = site.propose()
    gabriel.say("approve", quoting=gabriel.cards[-1]) if in_chat else site.reply(run)
    site.poll()
    read = {one.message_id: one.mark_read for one in filings(site.run(run), site.app.settings.mailbox)}
    assert read[site.mails(run)[-1]["Message-ID"]] is in_chat


@one_provider
@pytest.mark.slow
@pytest.mark.parametrize("quotes", [True, False])
@pytest.mark.parametrize("words", ["no, mejor el viernes", "no, to Gama"])
def test_no_with_what_is_wanted_brings_one_card_that_a_bare_yes_approves(site, gabriel, model, words, quotes):
    model.will(mail(to=["Sofi"]))
    answers(site, gabriel, "tell Sofi about the meeting")
    model.will(lambda request: mail(to=["Sofi"], body="Friday", continues=request["open_tasks"][-1]["id"]))
    (card,) = answers(site, gabriel, words, quoting=gabriel.cards[-1] if quotes else None)
    answers(site, gabriel, "dale")
    assert ("✋" in card, [text_of(each).strip() for each in site.bench.messages(SOFI)]) == (False, ["Friday"])


@pytest.mark.parametrize("chat", [Bridge], indirect=True, ids=["bridge"])
def test_draft_does_not_pass_for_one_with_the_file_that_the_chat_did_not_take(site, gabriel, model):
    model.will(
        mail(to=["gabriel"], subject="Note", body="Buy tea"),
    )
    (before,) = answers(site, gabriel, "write a note to me")
    gabriel.say("")
    model.will(mail(to=["Sofi"], body="Here is the budget."))
    told = answers(site, gabriel, "send that to Sofi")
    assert sorted(("cannot hear audio" in text, "is not part of this" in text) for text in told) == [
        (False, True),
        (True, False),
    ]
    assert "is not part of this" not in before
    assert ["did not reach you" in str(request) for request in model.requests] == [False, True]


@pytest.mark.promise(10)
@pytest.mark.parametrize("chat", [Bridge], indirect=True, ids=["bridge"])
@pytest.mark.parametrize("is_still_listed", [True, False])
def test_question_is_not_dropped_with_the_chat_that_could_not_send_it(site, chat, gabriel, model, is_still_listed):
    model.will(question("Which Thursday?"))
    with chat.outage():
        gabriel.say("write to Sofi about Thursday")
        site.poll()
    site.configure(bridge=None, **{} if is_still_listed else {"assistant": None, "people": None})
    site.restart()
    site.poll()
    assert ["Which Thursday?" in text_of(one) for one in site.bench.messages(GABRIEL)] == [True] * is_still_listed
