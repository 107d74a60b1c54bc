"""Each check at its edge. A refusal's code and sentence go into the log, and to the person or agent who must act."""

from dataclasses import replace

import pytest

from gateway.core import checks, events
from gateway.core.checks import IDENTITY, STANDING, TIMING, Code, Refusal
from gateway.core.rule import Need, Rule
from gateway.core.states import State
from gateway.core.tokens import new_token
from gateway.core.verdict import Authentication, Reading, Verdict
from tests.rules.sketch import ACTION, ANA, BEGINNING, GABRIEL, HOUR, SECOND, WAIT, YES, Sketch

pytestmark = pytest.mark.promise(1, 2, 4)


def refusals(case, reply):
    return [found for check in (*IDENTITY, *TIMING) if (found := check(case, reply))]


def faults(case):
    return [found for check in STANDING if (found := check(case))]


@pytest.mark.parametrize(
    ("flaw", "code", "detail"),
    [
        ({"reading": Reading(Verdict.AUTOMATIC, "absence")}, "automatic", "A machine wrote it (absence)."),
        ({"ours": True}, "own_mail", "The gateway itself sent it."),
        ({"cites": {"token": None}}, "wrong_token", "It has no reply token."),
        ({"cites": {"token": new_token()}}, "wrong_token", "Its reply token is not this run's."),
        ({"cites": {"plan_hash": "0" * 12}}, "wrong_hash", "It names another plan hash than this run's."),
        ({"cites": {"plan_hash": None}}, "wrong_hash", "It does not name the plan hash."),
        ({"reading": replace(YES, reason="not_named")}, "not_named", "It answers a list, and names no number."),
        ({"cites": {"in_part": True}}, "not_shown", "It answers a list or a card that did not show this plan whole."),
        (
            {"cites": {"is_closed": True}},
            "list_closed",
            "It answers a list that was closed when some of its runs were exported.",
        ),
        ({"addressed": False}, "not_addressed", "It was written to someone else, as a forward is."),
        ({"writer": ANA}, "not_approver", "ana@example.com is not an approver of this run."),
        ({"sender": ""}, "not_approver", "Its sender is not an approver of this run."),
        ({"authentication": Authentication(False, "none", "Unsigned.")}, "unauthenticated", "Unsigned."),
        ({"aside": True}, "filed_away", "It was in Trash or a personal folder, from where a reply can only stop."),
    ],
)
def test_flawed_yes_is_not_refused_without_its_cause(flaw, code, detail):
    sketch = Sketch()
    assert refusals(sketch.case(), sketch.reply()) == []
    assert refusals(sketch.case(), sketch.reply(**flaw)) == [Refusal(code, detail)]


def test_whoever_asked_is_told_why_their_yes_does_not_count():
    rule = Rule(tables=((Need(count=1, people=("gabriel", "ana")),),), barred=("gabriel",))
    sketch = Sketch(approvers=(GABRIEL, ANA), rule=rule)
    detail = "gabriel@example.com asked for this, and so cannot approve it."
    assert refusals(sketch.case(), sketch.reply()) == [Refusal(Code.SELF_APPROVAL, detail)]


@pytest.mark.parametrize(
    ("ending", "code", "detail"),
    [
        (State.EXPIRED, "expired", "The run had already expired."),
        (State.CANCELLED, "already_decided", "The run was already cancelled."),
    ],
)
def test_late_reply_is_told_how_the_run_ended(ending, code, detail):
    sketch = Sketch().record([events.ENDINGS[ending](by="gateway")])
    assert refusals(sketch.case(), sketch.reply()) == [Refusal(code, detail)]


@pytest.mark.parametrize(
    ("reading", "change", "is_copy"),
    [
        (YES, {}, True),
        (YES, {"written_at": BEGINNING + HOUR}, True),
        (YES, {"message_id": "<other@example.com>"}, False),
        (YES, {"reading": replace(YES, words="yes, go ahead")}, False),
        (YES, {"sender": ANA.emails[0]}, False),
        (WAIT, {}, True),
        (WAIT, {"written_at": BEGINNING + HOUR}, False),
    ],
)
def test_unsigned_copy_does_not_count_again_and_new_words_under_its_id_do(reading, change, is_copy):
    sketch = Sketch(approvers=(GABRIEL, ANA), quorum=2)
    sketch.hear(reply := sketch.reply(reading))
    found = checks.not_replayed(sketch.case(), replace(reply, **change))
    assert found == (Refusal(Code.REPLAYED, "The same message was already read.") if is_copy else None)
    assert sketch.run.replies[0].words == reading.words


def test_forgery_does_not_make_the_real_stop_pass_for_its_copy():
    sketch = Sketch()
    sketch.hear(replace(stop := sketch.reply(WAIT), authentication=Authentication(False, "none", "Unsigned.")))
    assert checks.not_replayed(sketch.case(), stop) is None


OVERTAKEN = Refusal(Code.OVERTAKEN, "The same person wrote again after it, and that was not a yes.")


def test_yes_with_a_slow_clock_counts_only_if_it_answers_a_mail_that_showed_the_stop():
    sketch = Sketch().wait(HOUR)
    seq = sketch.hear(sketch.reply(WAIT)).run.replies[-1].seq
    blind, informed = (sketch.reply(cites={"saw": saw}, written_at=BEGINNING) for saw in (seq - 1, seq))
    assert [checks.not_overtaken(sketch.case(), yes) for yes in (blind, informed)] == [OVERTAKEN, None]
    assert checks.not_overtaken(sketch.case(is_overtaken=True), informed) == OVERTAKEN


def test_yes_does_not_outrank_a_stop_of_another_channel_that_the_same_look_found():
    sketch = Sketch()
    yes = sketch.hear(sketch.reply(WAIT, channel="telegram")).wait(SECOND).reply()
    found = [checks.not_overtaken(sketch.case(look_began=began), yes) for began in (BEGINNING, sketch.now)]
    assert found == [OVERTAKEN, None]


@pytest.mark.parametrize(("expires_in", "hours"), [(86400, 24), (3600, 1), (2 * 86400, 24)])
def test_request_does_not_outlive_its_deadline_and_the_config_only_shortens_that(expires_in, hours):
    sketch, today = Sketch().wait(hours * HOUR - SECOND), {"expires_in": expires_in}
    assert faults(sketch.case(today)) == []
    detail = f"The request expired at {BEGINNING + hours * HOUR:%FT%T}.000Z."
    assert faults(sketch.wait(SECOND).case(today)) == [Refusal(Code.EXPIRED, detail)]


def test_config_that_has_not_changed_does_not_shorten_a_scheduled_runs_window():
    assert faults(Sketch(expires_in=60).wait(HOUR).case()) == []


def test_changed_scope_is_named_and_so_is_only_the_script_that_changed():
    def faults_with(**action):
        return faults(Sketch().case({"action": ACTION.model_copy(update=action)}))

    assert faults_with(scripts=ACTION.scripts | {"lib.sh": "3" * 64}) == [
        Refusal(Code.EXECUTOR_CHANGED, "The script lib.sh changed after the plan was frozen.", ("file:lib.sh",))
    ]
    assert faults_with(command=("./other.sh",), scripts={}) == [
        Refusal(Code.EXECUTOR_CHANGED, "The scope's executor changed after the plan was frozen.")
    ]
    assert faults(Sketch().case(current=None)) == [
        Refusal(Code.SCOPE_REMOVED, "The scope deploy is no longer in the config.")
    ]


@pytest.mark.parametrize(("path", "when"), [("files/post.md", "frozen"), ("mail/1-reply.eml", "stored")])
def test_changed_file_is_named(path, when):
    sketch = Sketch().hear()
    case = sketch.case(contents=sketch.contents | {path: b"Other"})
    assert faults(case) == [Refusal(Code.FILE_CHANGED, f"{path} changed after it was {when}.")]
