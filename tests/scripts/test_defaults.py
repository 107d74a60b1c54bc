"""A schema's defaults: what the request shows is what the rules judge and what the action gets."""

import json

import pytest

from gateway.flow import manage
from gateway.flow.propose import renew
from tests.site import ANA, GABRIEL

pytestmark = pytest.mark.promise(1)

PUBLIC = {"title": "Public", "type": "boolean", "default": True}


def shown(site, run):
    return site.request(run).get_body(("plain",)).get_content()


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
