"""A schema's defaults: what the request shows is what the rules judge and what the action gets."""

import json

import pytest

from gateway.core import whole_mail
from gateway.core.errors import ConfigError, ProposalError
from gateway.flow import manage
from gateway.flow.propose import renew
from gateway.flow.schemas import Schema
from tests.site import ANA, GABRIEL, text_of

pytestmark = pytest.mark.promise(1)

PUBLIC = {"title": "Public", "type": "boolean", "default": True}


def shown(site, run):
    return text_of(site.request(run))


def test_default_that_the_request_shows_is_not_left_to_the_script(site):
    site.script("cat > plan.json")
    site.scope(schema={"properties": {"public": PUBLIC}})
    run = site.propose(payload={"n": 1})
    assert "Public: yes (by default)" in shown(site, run)
    assert site.approve(run) == "done"
    assert json.loads((site.folder / "plan.json").read_text())["payload"] == {"n": 1, "public": True}


def test_leaving_a_field_out_does_not_escape_the_rule_for_its_default(site):
    site.configure(groups={"editors": [ANA]})
    rule = {"when": {"properties": {"public": {"const": True}}}, "require": {"editors": 1}}
    site.scope(schema={"properties": {"public": PUBLIC}}, rules=[rule])
    assert [person.id for person in site.run(site.propose(payload={})).asked] == [GABRIEL, ANA]


def test_filled_plan_keeps_its_values_and_its_key_through_a_renewal(site):
    site.scope(schema={"properties": {"public": PUBLIC, "tag": {"default": "news"}}})
    first = site.propose(payload={"public": False}, key="post-1")
    manage.cancel(site.app, first, "agent")
    site.scope(schema={"properties": {"public": PUBLIC, "tag": {"default": "sport"}}})
    again = renew(site.app, first, "agent").run.id
    assert site.propose(payload={"public": False}, key="post-1") == again
    assert site.plan(again)["payload"] == {"public": False, "tag": "news"}


def default_to(site, **defaults):
    site.scope(schema={"properties": {key: {"default": value} for key, value in defaults.items()}})


@pytest.mark.parametrize("order", [1, -1], ids=["left out first", "spelt out first"])
def test_key_of_an_open_run_is_not_refused_for_how_a_default_is_spelt(site, order):
    default_to(site, env="staging")
    first, again = (site.propose(key="k", payload=payload) for payload in [{}, {"env": "staging"}][::order])
    assert first == again
    with pytest.raises(ProposalError, match="other content"):
        site.propose(key="k", payload={"env": "staging"}, summary="Something else")


@pytest.mark.promise(5)
@pytest.mark.parametrize("is_renewed", [False, True], ids=["first run", "renewal"])
def test_key_of_an_ended_run_is_not_refused_once_its_default_is_edited(site, is_renewed):
    default_to(site, env="staging")
    run = site.propose(key="k", payload={})
    if is_renewed:
        manage.cancel(site.app, run, "agent")
        run = renew(site.app, run, "agent").run.id
    site.approve(run)
    default_to(site, env="prod")
    assert [site.propose(key="k", payload=one, summary="Again") for one in ({}, {"env": "staging"})] == [run, run]
    with pytest.raises(ProposalError, match="other content"):
        site.propose(key="k", payload={"env": "prod"})
    assert site.effects() == [run]


def test_replay_of_a_corrected_version_is_not_refused_for_a_default_spelt_out(site):
    default_to(site, env="staging")
    first = site.propose(key="k", payload={})
    site.propose(key="k", payload={"env": "prod"}, revises=first)
    assert site.propose(key="k", payload={"env": "staging"}) == first


@pytest.mark.promise(10)
@pytest.mark.parametrize(
    ("at_first", "spelt"), [(PUBLIC, {"public": True}), ({}, {})], ids=["spelt out", "before there was a default"]
)
def test_stop_is_not_lost_when_the_same_plan_comes_again(site, at_first, spelt):
    site.scope(approvers=[GABRIEL, ANA], schema={"properties": {"public": at_first}})
    site.reply(site.propose(payload={"n": 1}), "no", ANA)
    site.poll()
    site.scope(schema={"properties": {"public": PUBLIC}})
    assert site.run(site.propose(payload={"n": 1} | spelt)).doubts


@pytest.mark.promise(10)
def test_stop_is_not_lost_on_the_open_twin_from_before_there_was_a_default(site):
    site.scope(approvers=[GABRIEL, ANA])
    older = site.propose(payload={"n": 1})
    site.scope(schema={"properties": {"public": PUBLIC}})
    site.reply(site.propose(payload={"n": 1}, summary="Once more"), "no", ANA)
    site.poll()
    assert site.run(older).doubts


@pytest.mark.promise(10)
def test_stop_is_not_lost_when_a_default_is_taken_away(site):
    site.scope(approvers=[GABRIEL, ANA], schema={"properties": {"public": PUBLIC}})
    site.reply(site.propose(payload={"n": 1}), "no", ANA)
    site.poll()
    site.scope(schema=None)
    assert site.run(site.propose(payload={"n": 1})).doubts


def test_whole_mail_is_not_refused_for_a_default_that_cannot_be_added_to_it(site):
    site.scope("mail", approvers=[GABRIEL], executor="send_email", schema={"properties": {"bcc": {"default": [ANA]}}})
    mail = site.app.settings.scopes["mail"]
    assert Schema(mail).defaults_for(site.app.executor("send_email"), {"message": whole_mail.FILE}) == {}


def test_mail_is_not_refused_for_a_default_that_it_has_no_place_for(site):
    defaults = {"bcc": [ANA], "priority": "low", "markdown": "Thanks", "html": "<p>Thanks</p>"}
    schema = {"properties": {key: {"default": value} for key, value in defaults.items()}}
    site.scope("mail", approvers=[GABRIEL], executor="send_email", schema=schema)
    bare = {"to": GABRIEL, "subject": "Hello"}
    written, left_out = (site.propose(decision_scope="mail", payload=bare | body) for body in ({"text": "Hi"}, {}))
    assert [site.plan(run)["filled"] for run in (written, left_out)] == [["bcc"], ["bcc", "markdown"]]


MAIL = {"executor": "send_email"}, {"to": GABRIEL, "subject": "Hello", "text": "Hi"}
CALL = {"executor": "http", "method": "POST", "url": "https://127.0.0.1/{order}/{region}"}, {"order": "A-1"}


@pytest.mark.parametrize(
    ("scope", "payload", "field", "agents_field"),
    [(*MAIL, "cc", "to"), (*CALL, "region", "order")],
    ids=["mail", "URL"],
)
def test_agent_is_not_blamed_for_a_default_that_the_action_refuses(site, scope, payload, field, agents_field):
    site.scope("other", approvers=[GABRIEL], schema={"properties": {field: {"default": "a/b"}}}, **scope)
    with pytest.raises(ConfigError, match=f"`schema` has a default for {field}"):
        site.propose(decision_scope="other", payload=payload)
    for own in (field, agents_field):
        with pytest.raises(ProposalError, match=own):
            site.propose(decision_scope="other", payload=payload | {own: "a/b"})


def test_author_is_not_forgotten_when_a_default_is_added(site):
    site.propose(payload={"n": 1}, requested_by=ANA)
    site.scope(schema={"properties": {"public": PUBLIC}})
    assert ANA in site.run(site.propose(payload={"n": 1})).terms.authors


def test_revision_shows_a_default_that_has_changed_and_no_other(site):
    site.scope(schema={"properties": {"public": PUBLIC, "tag": {"default": "news"}}})
    first = site.propose(payload={"n": 1})
    site.scope(schema={"properties": {"public": PUBLIC, "tag": {"default": "sport"}}})
    text = shown(site, site.propose(payload={"n": 1, "public": True}, revises=first))
    assert "+ tag: sport" in text and "+ Public" not in text and "Nothing changed" not in text


def test_default_is_masked_and_shown_like_a_given_value(site):
    secret = "Zebra-horse-" + "991x"
    site.scope(schema={"properties": {"password": {"default": secret}, "note": {"default": "one\ntwo"}}})
    text = shown(site, site.propose(summary=f"Log in with {secret}"))
    assert secret not in text and "one two" not in text and "two" in text


def test_default_that_cannot_be_filled_in_is_not_shown(site):
    schema = {"properties": {"public": PUBLIC, "series": {"type": "string", "default": 0}}}
    site.scope(schema=schema)
    site.scope("refund", approvers=[GABRIEL], executor="caller", schema=schema)
    script, caller = (site.propose(decision_scope=scope, payload={"n": 1}) for scope in ("deploy", "refund"))
    assert [site.plan(run)["payload"] for run in (script, caller)] == [{"n": 1, "public": True}, {"n": 1}]
    assert "series" not in shown(site, script) and "by default" not in shown(site, caller)
