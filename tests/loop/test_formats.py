"""Version 0.1.0 skips keys that it does not know, so a plan's format must keep it from the plans that need them."""

import pytest

from gateway.core.plan import format_of


def test_a_plan_that_uses_nothing_new_has_the_keys_of_the_first_release(site):
    plan = site.plan(site.propose())
    assert plan["format"] == 1
    assert set(plan["policy"]) == {
        *("approvers", "quorum", "expires_in", "timeout", "action", "unknown_exit_codes", "hold", "remind_after"),
        *("escalate_after", "escalate_to", "duplicate_window"),
    }
    assert set(plan["policy"]["approvers"][0]) == {"id", "emails", "whatsapp"}


@pytest.mark.parametrize(
    "document",
    [{"not_before": "2027-01-10T09:00:00Z", "policy": {}}, {"policy": {"rule": {"barred": ["ana"]}}}],
)
def test_a_plan_that_the_first_release_would_run_wrongly_is_format_2(document):
    assert format_of(document) == 2
