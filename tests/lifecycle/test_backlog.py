"""Many replies at once share their work, and lose no brake by it."""

import math
import os

import pytest

from gateway.core import events
from gateway.flow import execute
from gateway.flow.inbox import open_inbox
from gateway.store.index.runs_table import Mark
from gateway.store.runs import Store
from tests.site import RECORD_EFFECT


@pytest.mark.promise(11)
def test_no_run_of_a_backlog_starts_before_its_claim_is_in_the_record(site):
    site.script(f'grep claimed runs/.state/record.jsonl | grep -q "$GATEWAY_RUN_ID" && {RECORD_EFFECT}')
    runs = [site.propose(payload={"n": n}) for n in range(10)]
    for run in runs:
        site.reply(run)
    site.poll()
    assert sorted(site.effects()) == sorted(runs)


def test_reply_to_a_run_that_is_newer_than_the_index_is_not_taken_for_other_mail(site):
    site.propose()
    reader = Store(site.runs)
    reader.newest(1)
    with site.app.store.folder(run := site.propose(payload={"n": 2})).edit() as change:
        change.record(events.Listed(digest="", person="", token_sha256="of a digest", items=[], occasion=None))
    assert reader.find(Mark.TOKEN, "of a digest") == [run]


@pytest.mark.promise(10)
@pytest.mark.parametrize("look", ["the last before a claim", "a slow one"])
def test_stop_that_comes_while_a_look_is_taken_in_is_read_too(site, monkeypatch, look):
    is_slow, run, sync = look == "a slow one", site.propose(), os.fsync
    monkeypatch.setattr("gateway.channels.mail.channel._SEARCH_EVERY", math.inf)
    monkeypatch.setattr("gateway.flow.inbox.FRESH_FOR", 60)
    monkeypatch.setattr("gateway.channels.mail.read.FRESH_FOR", 0 if is_slow else 60)

    def stop_meanwhile(descriptor):
        monkeypatch.setattr(os, "fsync", sync)
        site.reply(run, "No")
        sync(descriptor)

    with open_inbox(site.app) as inbox:
        if not is_slow:
            inbox.read()
        site.reply(run)
        monkeypatch.setattr(os, "fsync", stop_meanwhile)
        inbox.read() if is_slow else execute.claim(inbox, run)
    assert site.state(run) == "rejected"
