"""A scope's preview, on a card."""

import pytest


@pytest.mark.promise(1)
@pytest.mark.parametrize(("lines", "state"), [(2, "done"), (3000, "pending")])
@pytest.mark.slow
def test_card_approves_only_if_it_shows_the_whole_preview(site, chat, gabriel, lines, state):
    site.scope(preview=["seq", "-f", "row-%g", str(lines)], quorum=1)
    run = site.propose()
    gabriel.react(card := gabriel.cards[0])
    site.poll()
    assert ("would do:\n> row-1\n> row-2" in card.text, site.state(run)) == (True, state)
