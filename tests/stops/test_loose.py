"""A message that answers no open request: what it holds, the one answer to it, and going on."""

import time
from datetime import UTC, datetime, timedelta

import pytest

from gateway.audit.prune import prune_messages
from gateway.audit.verify import verify_run
from gateway.channels.mail import match
from gateway.client.local import Local
from gateway.core import agenda
from gateway.store.loose import LooseMessages
from tests.bench import GATEWAY, compose
from tests.site import ANA, GABRIEL, MALLORY, SOFI, text_of
from tests.stops.moves import answer_last, last_told, lists, press, say, write

pytestmark = pytest.mark.promise(10)


def scheduled(site, name="the price list", user=GABRIEL):
    """A run that has its yes, and waits for its time."""
    later = datetime.now(UTC) + timedelta(hours=2)
    run = site.propose(summary=f"Publish {name}", payload={"name": name}, not_before=later)
    assert say(site, run, "approve", user) == "approved"
    return run


def states(site, *runs):
    site.poll()
    return [site.state(run) for run in runs]


@pytest.mark.parametrize(
    ("subject", "text"),
    [
        ("The refund", "Wait, the amount is wrong"),
        ("Price list", "I approved by mistake."),
        ("Price list", "Hi,\n\nSales just called.\nThe prices are last year's.\nWe need it stopped."),
        ("", ""),
        ("Fwd: new prices", "Mirá esto"),
    ],
)
def test_second_thoughts_in_any_words_hold_what_their_writer_approved(site, subject, text):
    run = site.propose()
    site.reply(run)
    write(site, text, subject)
    assert (states(site, run), site.effects()) == (["pending"], [])


def test_stop_with_the_gateway_in_cc_is_not_lost(site):
    run = scheduled(site)
    (mail := compose(GABRIEL, ANA, "Prices", "Do not publish it."))["Cc"] = GATEWAY
    site.bench.send(mail, GABRIEL)
    assert states(site, run) == ["pending"]


def test_possible_objection_holds_only_the_writers_yes_and_a_plain_one_all_that_they_were_asked(site):
    site.scope(approvers=[GABRIEL, ANA])
    his, hers = scheduled(site), scheduled(site, "the notes", ANA)
    write(site, "Hmm, about those prices")
    assert states(site, his, hers) == ["pending", "approved"]
    write(site, "Hold the launch, the prices are wrong")
    assert states(site, his, hers) == ["pending", "pending"]


@pytest.mark.parametrize("words", ["Thank you!", "gracias", "pending"])
def test_harmless_message_costs_no_yes_wherever_it_is_written(site, words):
    site.approve(done := site.propose())
    run = scheduled(site)
    write(site, words)
    site.bench.reply(site.mails(done)[-1], words, GABRIEL)
    site.bench.reply(site.mails(run)[-1], words, GABRIEL)
    assert (states(site, run), lists(site)) == (["approved"], [])


def test_thanks_under_a_mail_that_belongs_to_no_run_costs_no_yes_and_a_stop_below_its_quote_does(site):
    run = scheduled(site)
    write(site, "pending")
    site.poll()
    nothing_waits = site.bench.messages(GABRIEL)[-1]
    site.bench.reply(nothing_waits, "Thanks!", GABRIEL)
    assert states(site, run) == ["approved"]
    mail = compose(GABRIEL, GATEWAY, "Re: Nothing", "Thanks!\n\n> Nothing is waiting for you\n\nI changed my mind.")
    mail["In-Reply-To"] = nothing_waits["Message-ID"]
    site.bench.send(mail, GABRIEL)
    assert states(site, run) == ["pending"]


def test_stop_under_an_old_receipt_holds_the_open_run_and_says_that_the_other_ran(site):
    site.approve(done := site.propose())
    run = scheduled(site)
    site.bench.reply(site.mails(done)[-1], "Stop! Not the price list.", GABRIEL)
    assert states(site, run) == ["pending"]
    (answer,) = lists(site)
    assert "“Deploy the site” already ran" in text_of(answer)
    assert (len(site.run(done).replies), len(site.mails(done))) == (1, 2)


def test_stop_everything_in_one_thread_holds_the_others_and_gets_one_answer(site):
    first, second = scheduled(site), scheduled(site, "the notes")
    had = len(site.bench.messages(GABRIEL))
    say(site, first, "Stop everything")
    assert states(site, first, second) == ["pending", "pending"]
    assert [mail["Subject"][:26] for mail in site.bench.messages(GABRIEL)[had:]] == ["[HELD] 2 requests are held"]


def test_stop_of_everything_in_ordinary_words_does_not_let_the_other_run_go_on(site):
    first, second = scheduled(site), scheduled(site, "the notes")
    say(site, first, "páralo todo")
    assert states(site, first, second) == ["pending", "pending"]


def test_colloquial_stop_does_not_let_a_run_start_on_a_colleagues_yes(site):
    site.scope(approvers=[GABRIEL, ANA])
    run = scheduled(site, user=ANA)
    write(site, "espérate")
    assert states(site, run) == ["pending"]


def test_writer_of_a_remark_is_not_left_believing_that_a_colleagues_run_will_not_start(site):
    site.scope(approvers=[GABRIEL, ANA])
    run = scheduled(site, user=ANA)
    write(site, "Hmm, about those prices")
    assert states(site, run) == ["approved"]
    told = " ".join(text_of(lists(site)[-1]).split())
    assert ("• “Publish the price list”" in told, 'To hold it, reply "stop"' in told) == (True, True)
    site.bench.reply(lists(site)[-1], "stop", GABRIEL)
    assert states(site, run) == ["pending"]


@pytest.mark.parametrize("has_own", [True, False])
def test_reject_all_neither_ends_nor_passes_in_silence_over_a_run_that_was_not_held(site, has_own):
    site.scope(approvers=[GABRIEL, ANA])
    theirs, own = scheduled(site, user=ANA), [scheduled(site, "the notes")] if has_own else []
    write(site, "Hmm, about those prices")
    site.poll()
    site.bench.reply(lists(site)[-1], "reject all", GABRIEL)
    assert states(site, theirs, *own) == (["approved", "cancelled"] if has_own else ["pending"])
    assert "Publish the price list" in text_of(lists(site)[-1])


def test_choice_without_a_verb_does_not_lift_a_stop(site):
    runs = [scheduled(site, name) for name in ("a", "b")]
    write(site, "cancel")
    site.poll()
    for words in ("todos", "yes to all", "1 y 2", "1, 2 ok"):
        site.bench.reply(lists(site)[-1], words, GABRIEL)
        assert states(site, *runs) == ["pending", "pending"], words
    site.bench.reply(lists(site)[-1], "mandá el 1", GABRIEL)
    assert states(site, *runs) == ["approved", "pending"]
    site.bench.reply(lists(site)[-1], "reject all", GABRIEL)
    assert states(site, *runs) == ["cancelled", "cancelled"]


def test_yes_that_a_stop_has_overtaken_starts_nothing_and_a_later_one_does(site):
    run = site.propose()
    slow = site.draft_reply(run, Date=f"{datetime.now(UTC) - timedelta(seconds=30):%a, %d %b %Y %T} +0000")
    write(site, "I am not so sure any more")
    site.poll()
    site.bench.send(slow, GABRIEL)
    assert (states(site, run), site.refusals(run)) == (["pending"], ["overtaken"])
    assert site.approve(run) == "done"


def test_one_stop_over_many_runs_gets_one_answer_and_one_tap_restores_them_and_approves_nothing(site):
    site.configure(max_requests_per_hour=100)
    waiting = [site.propose(payload={"n": n}) for n in range(21)]
    run, had = scheduled(site), len(site.bench.messages(GABRIEL))
    write(site, "Stop everything", "Oh no")
    site.poll()
    (answer,) = site.bench.messages(GABRIEL)[had:]
    assert all(site.run(one).doubts for one in (run, *waiting))
    for words in ("22 requests are held", "Oh no Stop everything", "1. Publish the price list", "2 more are held"):
        assert words in text_of(answer)
    press(site, answer)
    assert (states(site, run, *waiting), site.effects()) == (["approved", *["pending"] * 21], [])
    assert not any(site.run(one).doubts for one in (run, *waiting))
    (confirmation,) = site.bench.messages(GABRIEL)[had + 1 :]
    assert "Approved, and goes ahead" in text_of(confirmation)


def test_run_that_was_let_go_starts_and_verifies(site):
    site.reply(run := site.propose())
    write(site, "What about the logo?")
    site.poll()
    site.bench.reply(lists(site)[-1], "Go ahead", GABRIEL)
    assert (states(site, run), verify_run(site.runs / run).problems) == (["done"], [])


@pytest.mark.parametrize(("words", "user"), [("ok", GABRIEL), ("👍", GABRIEL), ("go on", ANA), ("go on", None)])
def test_acknowledgement_colleague_or_forger_lets_nothing_go_on(site, words, user):
    site.scope(approvers=[GABRIEL, ANA])
    run = scheduled(site)
    write(site, "Wait")
    site.poll()
    site.bench.send(compose(user or GABRIEL, GATEWAY, f"Re: {lists(site)[-1]['Subject']}", words), user or MALLORY)
    assert states(site, run) == ["pending"]


def test_going_on_does_not_lift_a_later_stop(site):
    run = scheduled(site)
    for words in ("Wait", "And the date is wrong too"):
        write(site, words)
        site.poll()
    press(site, lists(site)[0])
    assert states(site, run) == ["pending"]
    press(site, lists(site)[1])
    assert states(site, run) == ["approved"]


def test_numbers_let_one_go_on_and_end_another(site):
    runs = [scheduled(site, name) for name in ("a", "b", "c")]
    write(site, "Stop")
    site.poll()
    site.bench.reply(lists(site)[-1], "approve 1, reject 2", GABRIEL)
    assert states(site, *runs) == ["approved", "cancelled", "pending"]


def test_words_of_a_loose_message_reach_no_run_colleague_or_agent(site):
    site.scope(approvers=[GABRIEL, ANA])
    run = site.propose()
    write(site, "Stop the payroll: Sofi is being dismissed.")
    assert say(site, run, "approve", ANA) == "pending"
    assert "asked to wait" in last_told(site, run, ANA)
    seen = [path.read_text() for path in (site.runs / run).rglob("*.*")]
    seen += [str(Local(site.app, "agent").show(run)), *map(text_of, site.bench.messages(ANA))]
    assert not any("dismissed" in text for text in seen)
    assert answer_last(site, run, user=ANA) == "done"


def test_forged_or_automatic_fresh_mail_holds_nothing(site):
    run = scheduled(site)
    site.bench.send(compose(GABRIEL, GATEWAY, "Stop", "Stop!"), MALLORY)
    write(site, "Stop!", user=MALLORY)
    (robot := compose(GABRIEL, GATEWAY, "Away", "Do not write to me"))["Auto-Submitted"] = "auto-replied"
    site.bench.send(robot, GABRIEL)
    assert (states(site, run), lists(site)) == (["approved"], [])


def test_robot_gets_a_few_answers_a_day_and_a_real_stop_is_still_answered(site):
    for number in range(7):
        write(site, f"Ticket {number} was opened for you.")
        site.poll()
    assert (len(lists(site)), "only those that change something" in text_of(lists(site)[-1])) == (5, True)
    run = scheduled(site)
    write(site, "Wait")
    assert (states(site, run), len(lists(site))) == (["pending"], 6)


def test_stop_that_is_read_again_is_not_a_new_stop(site):
    run = scheduled(site)
    write(site, "Wait")
    site.poll()
    press(site, lists(site)[-1])
    site.poll()
    (site.runs / ".state" / "cursor.json").unlink()
    assert (states(site, run), len(lists(site))) == (["approved"], 2)


def test_run_that_was_damaged_when_the_stop_came_hears_it_before_it_starts(site):
    site.scope(hold="200ms")
    site.approve(run := site.propose())
    head = (site.runs / run / "head").read_bytes()
    (site.runs / run / "head").write_text("0" * 64)
    write(site, "I approved by mistake")
    site.poll()
    (site.runs / run / "head").write_bytes(head)
    time.sleep(0.2)
    assert (states(site, run), site.effects()) == (["pending"], [])
    assert "1 request is held" in text_of(lists(site)[-1])


def test_fault_while_tracing_a_mail_holds_its_writers_runs(site, monkeypatch):
    run = scheduled(site)
    write(site, "Thanks")
    monkeypatch.setattr(match, "_MOST_TOKENS", None)  # Any slip of ours would do.
    assert states(site, run) == ["pending"]


def test_prune_keeps_a_loose_message_while_a_run_that_it_held_is_there(site):
    run = scheduled(site)
    write(site, "Wait")
    site.poll()
    prune_messages(site.app.store, datetime.now(UTC))
    assert len(LooseMessages(site.app.store).stops()) == 1
    site.app.store.remove(run)
    prune_messages(site.app.store, datetime.now(UTC))
    assert LooseMessages(site.app.store).stops() == []


@pytest.mark.parametrize(
    ("subject", "text", "state"),
    [
        ("Sala de espera del dentista", "turno 15:30", "approved"),
        ("Cancelar el gimnasio", "llamar el lunes", "approved"),
        ("Pendientes", "comprar pan", "approved"),
        ("Cancel all subscriptions", "", "approved"),
        ("", "pará", "pending"),
        ("", "ok, no lo mandes xfa", "pending"),
        ("Frená todo, me equivoqué", "", "pending"),
        ("oops", "Stop everything! I made a mistake", "pending"),
        ("URGENTE", "Frená todo, por favor", "pending"),
        ("No mandes lo de la factura", "", "pending"),
        ("Esperá", "lo de Sofi va mañana", "pending"),
    ],
)
def test_in_ones_own_mailbox_a_note_is_left_alone_and_a_stop_is_heard(site, subject, text, state):
    site.scope(approvers=[GATEWAY], executor="send_email", command=None)
    mail, later = {"to": [SOFI], "subject": "Hola", "text": "Hola"}, datetime.now(UTC) + timedelta(hours=2)
    run = site.propose(summary="Recordarle la factura", payload=mail, not_before=later)
    assert say(site, run, "dale", GATEWAY) == "approved"
    had = len(site.bench.messages(GATEWAY))
    write(site, text, subject, GATEWAY)
    site.poll()
    assert states(site, run) == [state]
    assert (
        len(site.bench.messages(GATEWAY)) - had - 1
        == len(LooseMessages(site.app.store).stops())
        == (state == "pending")
    )


def test_mail_to_the_plus_address_of_ones_own_mailbox_is_loose(site):
    site.configure(mailbox={"address": "gateway+assistant@example.org", "username": GATEWAY})
    site.scope(approvers=[GATEWAY])
    run = scheduled(site, user=GATEWAY)
    write(site, "me equivoqué", user=GATEWAY)
    assert states(site, run) == ["approved"]
    write(site, "me equivoqué", user=GATEWAY, to="gateway+assistant@example.org")
    assert states(site, run) == ["pending"]


def test_last_notice_stays_true_however_often_a_yes_is_taken_back(site):
    run = scheduled(site)
    for turn in range(7):
        assert say(site, run, f"Wait a moment ({turn})") == "pending"
        assert "no longer counts" in last_told(site, run)
        assert site.approve(run) == "approved"


@pytest.mark.parametrize("quorum", [1, 2])
def test_stop_that_is_soon_taken_back_troubles_no_colleague(site, quorum):
    site.scope(approvers=[GABRIEL, ANA], quorum=quorum)
    run = site.propose(not_before=datetime.now(UTC) + timedelta(hours=2))
    assert [say(site, run, "approve", user) for user in (GABRIEL, ANA)[:quorum]][-1] == "approved"
    had = len(site.mails(run, ANA))
    write(site, "Stop")
    assert states(site, run) == ["pending"]
    press(site, lists(site)[-1])
    assert (states(site, run), len(site.mails(run, ANA))) == (["approved"], had)


def test_whoever_was_told_that_it_will_run_is_told_that_it_will_not(site, monkeypatch):
    monkeypatch.setattr(agenda, "SECOND_THOUGHTS", timedelta(0))
    site.scope(approvers=[GABRIEL, ANA])
    run = scheduled(site)
    write(site, "I approved by mistake")
    site.poll()
    assert "will not start for now" in last_told(site, run, ANA)
    press(site, lists(site)[-1])
    site.poll()
    assert "It will run on" in last_told(site, run, ANA)


def test_list_never_calls_a_run_held_that_colleagues_have_approved_over_the_stop(site):
    site.scope(approvers=[GABRIEL, ANA], hold="1h")
    run = site.propose()
    write(site, "Stop")
    assert (say(site, run, "approve", ANA), answer_last(site, run, "approve", ANA)) == ("pending", "approved")
    write(site, "Is it going out?")
    site.poll()
    told = text_of(lists(site)[-1])
    assert ("Approved, and goes ahead" in told, "Held." in told, "yet to start" in told) == (True, False, False)


def test_rejecting_by_number_ends_the_version_that_has_replaced_the_listed_one(site):
    site.scope(approvers=[GABRIEL, ANA], hold="1h")
    first = site.propose()
    write(site, "Wait")
    site.poll()
    second = site.propose(payload={"n": 2}, revises=first)
    assert say(site, second, "approve", ANA) == "approved"
    site.bench.reply(lists(site)[0], "reject 1", GABRIEL)
    assert (states(site, second), "cancelled" in text_of(lists(site)[-1])) == (["cancelled"], True)


@pytest.mark.parametrize(
    ("words", "state"), [("Looks good, thanks", "pending"), ("Me parece bien", "pending"), ("Go ahead", "approved")]
)
def test_agreeing_with_the_hold_does_not_lift_it(site, words, state):
    run = scheduled(site)
    write(site, "Wait")
    site.poll()
    site.bench.reply(lists(site)[-1], words, GABRIEL)
    assert states(site, run) == [state]


def test_words_that_held_other_runs_are_not_shown_to_the_agent_of_the_ended_run_they_quote(site):
    say(site, ended := site.propose(), "no")
    run = scheduled(site)
    site.bench.reply(site.mails(ended)[-1], "Wait with the prices, ZEBRA is under investigation", GABRIEL)
    assert (states(site, run), "ZEBRA" in site.cli("show", ended, "--json").stdout) == (["pending"], False)
    assert site.cli("verify", ended).returncode == 0


def test_going_on_in_the_held_runs_own_thread_is_not_met_with_silence(site):
    run = scheduled(site)
    write(site, "Esperá")
    site.poll()
    had = len(site.mails(run))
    assert (say(site, run, "que siga"), len(site.mails(run)) - had) == ("pending", 1)


def test_colleague_who_was_asked_for_another_yes_learns_that_her_first_counts_again(site):
    site.scope(approvers=[GABRIEL, ANA], quorum=2)
    say(site, run := site.propose(), "approve", ANA)
    write(site, "Stop")
    site.poll()
    assert "approve once more" in last_told(site, run, ANA)
    press(site, lists(site)[-1])
    site.poll()
    assert "Your approval is counted" in last_told(site, run, ANA)


def test_idle_messages_do_not_use_up_the_answer_to_a_stop_that_came_too_late(site):
    for number in range(6):
        write(site, f"Remark {number}")
        site.poll()
    site.approve(site.propose(summary="Publish the notes"))
    write(site, "STOP")
    site.poll()
    assert "“Publish the notes”" in text_of(lists(site)[-1])


def test_signature_does_not_hide_a_stop_in_ones_own_mailbox(site):
    site.scope(approvers=[GATEWAY])
    run = scheduled(site, user=GATEWAY)
    mail = compose(GATEWAY, GATEWAY, "Stop", "Gabriel Pérez\nCTO, Example SA\n+54 11 5555 0142")
    site.bench.send(mail, GATEWAY)
    assert states(site, run) == ["pending"]


def test_stop_is_not_told_that_nothing_waits_while_a_run_cannot_be_read(site):
    log = site.runs / scheduled(site) / "events.jsonl"
    log.write_bytes(b"x" + log.read_bytes()[1:])
    write(site, "stop")
    site.poll()
    assert "It cannot be read, and does not start" in text_of(lists(site)[-1])


def test_going_on_when_nothing_is_held_is_not_met_with_silence(site):
    write(site, "go on")
    site.poll()
    assert "Nothing is waiting" in text_of(site.bench.messages(GABRIEL)[-1])
