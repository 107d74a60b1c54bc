"""With a username, Meta may leave the number out of a message, and name its writer by a user id alone."""

import time

import pytest

from tests.record.moves import verify_all
from tests.site import text_of

pytestmark = pytest.mark.promise(10)

USER_ID = "US.13491208655302741918"


def hidden(message, user_id=USER_ID):
    return {key: value for key, value in message.items() if key != "from"} | {"from_user_id": user_id}


def delivered(phone, sent):
    status = {"id": sent.id, "status": "delivered", "timestamp": str(int(time.time()))}
    return status | {"recipient_id": phone.wa_id, "recipient_user_id": USER_ID}


def test_person_behind_a_username_is_known_by_the_delivery_of_their_card(site, cloud, gabriel):
    site.scope(hold="1h")
    run = site.propose()
    cloud.deliver(delivered(gabriel, gabriel.cards[0]), hidden(gabriel.press(gabriel.cards[0], send=False)))
    cloud.deliver(hidden(gabriel.say("no, a stranger's secret", send=False), "US.7"))
    site.poll()
    assert site.state(run) == "approved"
    cloud.deliver(hidden(gabriel.say("stop", send=False)))
    site.poll()
    assert (site.state(run), verify_all(site)[0]) == ("cancelled", 0)
    assert not any(b"secret" in path.read_bytes() for path in (site.runs / ".state").rglob("*") if path.is_file())


def test_unknown_writer_on_a_card_holds_the_run_and_cannot_approve_it(site, cloud, gabriel):
    stopped, tapped = site.propose(), site.propose(payload={"version": "2"})
    site.reply(stopped)
    cloud.deliver(hidden(gabriel.press(gabriel.card(stopped), "reject", send=False)))
    cloud.deliver(hidden(gabriel.press(gabriel.card(tapped), send=False)))
    site.poll()
    assert (site.effects(), site.state(stopped), site.state(tapped)) == ([], "pending", "pending")
    assert ["did not say who" in " ".join(text_of(site.mails(run)[-1]).split()) for run in (stopped, tapped)] == [
        True
    ] * 2
    assert verify_all(site)[0] == 0


@pytest.mark.promise(9)
def test_unknown_writers_answer_to_a_list_is_not_kept_in_each_of_its_runs(site, cloud, gabriel):
    runs = [site.propose(payload={"version": version}) for version in "12"]
    gabriel.say("pending")
    site.poll()
    cloud.deliver(hidden(gabriel.say("not 1, that client is a crook", quoting=gabriel.received[-1], send=False)))
    site.poll()
    assert ([len(site.run(run).doubts) for run in runs], verify_all(site)[0]) == ([1, 1], 0)
    assert [path for path in site.runs.glob("2*/**/*.*") if b"crook" in path.read_bytes()] == []
