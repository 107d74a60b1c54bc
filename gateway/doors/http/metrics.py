"""`GET /metrics`, for Prometheus. All is read from the runs folder at each scrape, so a restart resets nothing."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from gateway.audit.listing import STATES
from gateway.core.errors import ConfigError
from gateway.core.states import State
from gateway.flow.ports import Context
from gateway.service.health import PARTS, health, outage_of
from gateway.store.api_keys import Key
from gateway.store.pause import standing_pause


class Metrics(Collector):
    """An agent's key counts that agent's runs. A key for metrics counts everyone's."""

    def __init__(self, context: Context, key: Key) -> None:
        self._context, self._key = context, key

    def collect(self) -> Iterator[Metric]:
        context, store = self._context, self._context.store
        state, scopes = health(context), []
        with suppress(ConfigError):
            scopes = list(context.settings.scopes)
        polled = store.read_note("poll").get("at")
        yield GaugeMetricFamily("gateway_healthy", "1 if /health answers 200.", state["ok"])
        yield GaugeMetricFamily("gateway_config_ok", "0 while the config does not load.", state["config"])
        yield GaugeMetricFamily("gateway_paused", "1 between pause and resume.", standing_pause(store) is not None)
        yield GaugeMetricFamily(
            "gateway_last_good_poll_timestamp_seconds", "When the mailbox was last read; 0 if never.", _seconds(polled)
        )
        outages = GaugeMetricFamily("gateway_outage", "1 while that part of mail fails.", labels=["part"])
        for part in PARTS:
            outages.add_metric([part], bool(outage_of(context, part)))
        yield outages
        yield from self._runs(scopes if self._key.metrics else list(self._key.scopes))

    def _runs(self, scopes: list[str]) -> Iterator[Metric]:
        runs = GaugeMetricFamily("gateway_runs", "Runs in the runs folder.", labels=["scope", "state"])
        oldest = GaugeMetricFamily(
            "gateway_oldest_run_timestamp_seconds",
            "When the oldest run that waits in this state was proposed.",
            labels=["scope", "state"],
        )
        counts = Counter({(scope, state): 0 for scope in scopes for state in STATES})
        for scope, state, count, first in self._context.store.tally(None if self._key.metrics else self._key.proposer):
            if self._key.metrics or scope in scopes:
                counts[scope, state] += count
                if state in (State.FROZEN, State.PENDING, State.APPROVED, State.RUNNING, State.UNKNOWN):
                    oldest.add_metric([scope, state], _seconds(first))
        for labels, count in counts.items():
            runs.add_metric(labels, count)
        yield from (runs, oldest)


def _seconds(stamp: str | None) -> float:
    return datetime.fromisoformat(stamp).timestamp() if stamp else 0
