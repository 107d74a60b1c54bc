"""`not_before` over HTTP. The other doors are in tests/lifecycle/test_schedule.py."""

from datetime import UTC, datetime, timedelta

import pytest

from gateway import ProposalError
from gateway.core.times import stamp


def test_time_and_its_refusal_cross_http(site, remote):
    start = datetime.now(UTC) + timedelta(hours=2)
    remote.propose("deploy", "Later", {}, not_before=start)
    assert [site.plan(run)["not_before"] for run in site.run_ids()] == [stamp(start)]
    with pytest.raises(ProposalError, match="in the past"):
        remote.propose("deploy", "Earlier", {}, not_before="2001-01-01T09:00")
