"""Asking once about what a person's mail adds, from the help mail to the receipt and `verify`."""

import html
import json
import re
from urllib.parse import parse_qs

import pytest

from gateway.store.signatures import Signatures
from tests.site import ANA, GABRIEL, MALLORY

MOTTO = "Change the world & <b>spreadsheets</b>, 100%"
SIGNED = f"\n\nGabriel\n{MOTTO}"


def buttons(mail):
    links = re.findall(r'href="mailto:[^?"]+\?([^"]+)"', mail.get_body(("html",)).get_content())
    return [{name: value for name, (value,) in parse_qs(html.unescape(link)).items()} for link in links]


def text_of(mail):
    return mail.get_body(("plain",)).get_content()


def press(site, run, button, added=SIGNED, user=GABRIEL):
    mail = site.draft_reply(run, user=user, Subject=button["subject"], In_Reply_To=None, References=None)
    mail.set_content(button["body"] + added)
    site.bench.send(mail, user)
    site.poll()


def asked(site, summary="Deploy the site"):
    """A run whose yes came with an unknown signature, and its help mail."""
    run = site.propose(summary=summary)
    site.reply(run, f"Sounds good{SIGNED}")
    site.poll()
    assert site.state(run) == "pending"
    return run, site.mails(run)[-1]


@pytest.mark.slow
def test_a_signature_costs_one_tap_until_it_is_forgotten(site):
    first, help_ = asked(site)
    assert MOTTO in text_of(help_) and "<b>spread" not in help_.get_body(("html",)).get_content()
    assert "spreadsheets" not in str(buttons(help_))
    press(site, first, buttons(help_)[0])
    second = site.propose(summary="Deploy it again")
    site.reply(second, f"Dale{SIGNED}")
    site.poll()
    assert site.effects() == [first, second]
    assert MOTTO in text_of(site.mails(second)[-1])

    forgotten = json.loads(site.cli("signatures", GABRIEL.upper(), "--forget", "--json").stdout)
    assert forgotten == [{"person": GABRIEL, "where": "below", "text": MOTTO}]
    verified = site.cli("verify", second)
    assert verified.returncode == 0 and "means yes" not in verified.stdout and MOTTO in verified.stdout
    asked(site, "Deploy it once more")


def test_lines_that_were_meant_reach_the_agent_and_are_not_remembered(site):
    run, help_ = asked(site)
    press(site, run, buttons(help_)[1], added="")
    assert site.state(run) == "changes_requested" and MOTTO in site.run(run).ending.words
    assert Signatures(site.app.store).all() == {}


def test_a_repeated_line_is_not_learnt_without_the_button(site):
    run, help_ = asked(site)
    site.reply(run, f"approve{SIGNED}")
    site.poll()
    assert site.effects() == []
    site.reply(run, re.search(r"approve lines_\w+", text_of(help_))[0] + SIGNED)
    site.poll()
    assert site.effects() == [run]


def test_nobody_confirms_lines_for_another_and_no_stop_confirms_them(site):
    site.scope(approvers=[GABRIEL, ANA])
    run, help_ = asked(site)
    button = buttons(help_)[0]
    for user in (ANA, MALLORY):
        press(site, run, button, user=user)
    forged = site.draft_reply(run, f"approve{SIGNED}", Subject=button["subject"])
    site.bench.deliver(site.config["mailbox"]["address"], forged.as_bytes())
    press(site, run, button | {"body": "wait"})
    assert (site.effects(), Signatures(site.app.store).all()) == ([], {})


def test_a_scopes_yes_phrase_counts_only_as_frozen_and_still_configured(site):
    earlier = site.propose(payload={"n": "before"})
    site.scope(yes_phrases=["Pay it", "settle up", "cancel it"])
    runs = {text: site.propose(payload={"n": n}) for n, text in enumerate(["Yes, pay it!", "settle up", "cancel it"])}
    site.scope(yes_phrases=["Pay it", "cancel it"])
    for text, run in [*runs.items(), ("pay it", earlier)]:
        site.reply(run, text)
    site.poll()
    assert [site.state(run) for run in (*runs.values(), earlier)] == ["done", "pending", "rejected", "pending"]


@pytest.mark.promise(3)
@pytest.mark.slow
@pytest.mark.parametrize("typed", ["\n\nGabriel\nOnly once the lawyers agree", "\n\nBerlin office excepted"])
def test_a_habitual_tap_does_not_make_an_objection_invisible(site, typed):
    first, second = (site.propose(payload={"n": n}) for n in range(2))
    site.reply(first, f"approve{typed}")
    site.poll()
    press(site, first, buttons(site.mails(first)[-1])[0], added="")
    site.reply(second, f"approve{typed}")
    site.poll()
    assert (site.effects(), Signatures(site.app.store).of(GABRIEL)) == ([first], [])


@pytest.mark.promise(3)
@pytest.mark.slow
def test_a_new_line_inside_a_signature_that_passed_is_asked_about_and_not_learnt_from_a_tap(site):
    card = "ok\n\nGabriel\nNorthwind Traders\n{}Head of Sales\n+1 617 555 0188"
    runs = [site.propose(payload={"n": n}) for n in range(4)]
    for run, remark in zip(runs, ["", "", "Berlin Office\n", "Berlin Office\n"], strict=True):
        site.reply(run, card.format(remark))
        site.poll()
        if run == runs[2]:
            assert site.state(run) == "pending" and "Berlin Office" in text_of(site.mails(run)[-1])
            press(site, run, buttons(site.mails(run)[-1])[0], added=card.format("").removeprefix("ok"))
    assert site.effects() == runs[:3]


@pytest.mark.promise(3)
def test_remark_that_the_first_release_took_for_a_signature_no_longer_passes_and_a_real_signature_does(site):
    motto, footer, remark = "Making spreadsheets sing since 2009", "Proudly made in Rosario", "Leave Gama out"
    for line, typed, in_the_tap in (
        (motto, f"\n\nGabriel\n{motto}", ""),
        (footer, f"\n\n{footer}", f"\n\n{footer}"),
        (remark, f"\n\n{remark}", ""),
    ):
        site.reply(run := site.propose(payload={"learnt": line}), f"approve{typed}")
        site.poll()
        press(site, run, buttons(site.mails(run)[-1])[0], in_the_tap)
    unproven = [["below", remark], ["below", "Berlin office excepted"], ["subject", "only if legal agrees"]]
    unproven.append(["below", "Only if legal agrees first"])
    proven = [["below", motto], ["below", footer], ["subject", "[Rosario]"]]
    (site.app.store.state / "signatures.json").write_text(json.dumps({GABRIEL: [*unproven, *proven]}))
    site.restart()
    kept = Signatures(site.app.store).of(GABRIEL)
    assert [list(line) for line in kept] == [*(["unproven", text] for _, text in unproven), *proven]
    runs = [site.propose(payload={"again": n}) for n in range(2)]
    site.reply(runs[0], f"approve\n\nGabriel\n{motto}\n{footer}")
    site.reply(runs[1], f"approve\n\nGabriel\n{motto}\n{remark}")
    site.poll()
    assert [site.state(run) for run in runs] == ["done", "pending"]
    press(site, runs[1], buttons(site.mails(runs[1])[-1])[0], f"\n\n{remark}")
    assert [line.where for line in Signatures(site.app.store).of(GABRIEL) if line.text == remark] == ["below"]
    site.restart()
    site.reply(later := site.propose(payload={"again": 2}), f"approve\n\n{remark}")
    site.poll()
    assert site.state(later) == "done"
