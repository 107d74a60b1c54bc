"""A power cut while something is written that belongs to no run: under `.state/` or `.shared/`."""

from functools import partial

import pytest

from tests.assistant.conftest import model  # noqa: F401
from tests.chat.conftest import chat, phone  # noqa: F401
from tests.power_cut import stories
from tests.power_cut.film import Film
from tests.power_cut.restart import MARKS

pytestmark = [pytest.mark.promise(7, 10), *MARKS]
slow = partial(pytest.param, marks=pytest.mark.slow)


def queue(name):
    """The syncs of a folder's files, and those of the folder."""
    return [rf"{name}/.*tmp", f"{name}/"]


def check(film, carry_on, needed):
    """No cut does harm, and with any of the `needed` syncs taken out, one does."""
    sound = film.disk.cuts()
    print(f"\n{len(film.disk.syncs)} syncs, {len(sound)} disk states")
    assert list(film.faults(sound, carry_on)) == []
    for syncs in needed:
        further = (cut for cut in film.disk.cuts(without=syncs) if cut not in sound)
        print(f"Without {syncs}, a cut at", fault := next(film.faults(further, carry_on), None))
        assert fault, syncs


@pytest.fixture
def film(site, monkeypatch):
    return Film(site, monkeypatch)


@pytest.mark.parametrize(
    ("story", "needed"),
    [
        slow(stories.loose_stop, [*queue(".state/loose"), *queue(".state/loose-owed")]),
        slow(stories.answer_owed, queue(".state/asks/unsent")),
        slow(stories.going_on, []),
        slow(stories.parked_stop, queue(".state/parked")),
        slow(stories.withheld_secret, [*queue(".state/withheld"), r".state/\.binding.key.*", ".state/"]),
        slow(stories.revoked_key, [r".state/\.keys.json.*", ".state/"]),
        slow(stories.paused, [".state/|.state/record.jsonl"]),  # Either brings it back, as does a torn pause.json.
        slow(stories.digest_reply, queue(".shared")),
        slow(stories.greeting, [*queue(".state/hellos"), r".state/\.signatures.json.*"]),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_no_power_cut_takes_back_what_the_gateway_had_taken_on(site, film, story, needed):
    check(film, story(site, film), needed)


@pytest.mark.slow
def test_no_power_cut_loses_a_stop_that_a_chat_will_not_deliver_again(site, film, chat, phone):  # noqa: F811
    check(film, stories.chat_stop(site, film, chat, phone), queue(".state/(chat|bridge|telegram)"))


@pytest.mark.slow
def test_no_power_cut_loses_a_stop_that_the_assistant_has_yet_to_read(site, film, model):  # noqa: F811
    check(film, stories.stop_to_the_assistant(site, film, model), queue(".state/asks/waiting"))
