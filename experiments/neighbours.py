"""From a decision to the start of the action, in one process with no mail server in between.

Ours stores the reply, runs every check, claims, and has the claim in the record. The other two store a decision in
SQLite and resume.
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from statistics import median
from typing import Any, TypedDict

from experiments.rig import Row, fresh_site, ms, ratio
from gateway.core.approval import Outcome
from gateway.core.reply import Citation, Reply
from gateway.core.states import State
from gateway.core.verdict import Authentication, Reading, Verdict
from gateway.flow import execute
from gateway.flow.inbox import open_inbox
from tests.site import GABRIEL, Site

ROUNDS = 101

Round = Callable[[int], float]


def measure() -> Iterator[Row]:
    with fresh_site() as site, tempfile.TemporaryDirectory() as folder:
        contenders = [_gateway(site), _langgraph(Path(folder)), _agentbarrier(Path(folder))]
        rounds = [[contender(number) for contender in contenders] for number in range(ROUNDS)]
    ours, langgraph, barrier = (median(times) for times in zip(*rounds, strict=True))
    yield ratio('Decision → start, against LangGraph with `durability="sync"`', ours, langgraph, 1.5)
    yield Row("The same, against AgentBarrier", ms(ours), ms(barrier), f"{ours / barrier:.2f}×")


def _gateway(site: Site) -> Round:
    site.scope(executor="caller", command=None)

    def round(number: int) -> float:
        run = site.propose(payload={"n": number})
        raw, yes = site.draft_reply(run).as_bytes(), Reading(Verdict.APPROVE, "yes")
        reply = Reply(
            "mail", "", GABRIEL, datetime.now(UTC), None, Citation(answers_us=True), yes, Authentication(True, "")
        )
        with open_inbox(site.app) as inbox:
            inbox.read(thorough=True)
            began = time.perf_counter()
            inbox.submit(run, reply, raw)
            claim = execute.claim(inbox, run)
            assert isinstance(claim, execute.WorkerClaim)
            execute.ensure_recorded(site.app, claim)
            elapsed = time.perf_counter() - began
        with claim.worker:
            execute.record(site.app, run, claim.ticket, Outcome(State.DONE))
        return elapsed

    return round


def _langgraph(folder: Path) -> Round:
    import sqlite3

    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.graph import START, StateGraph
    from langgraph.types import Command, interrupt

    class Values(TypedDict):
        started: float

    def act(state: Values) -> Values:
        interrupt("approve?")
        return {"started": time.perf_counter()}

    saver = SqliteSaver(sqlite3.connect(folder / "langgraph.sqlite", check_same_thread=False))
    graph = StateGraph(Values).add_node(act).add_edge(START, "act").compile(checkpointer=saver)

    def round(number: int) -> float:
        config: Any = {"configurable": {"thread_id": str(number)}}
        graph.invoke({"started": 0}, config, durability="sync")
        began = time.perf_counter()
        return float(graph.invoke(Command(resume=True), config, durability="sync")["started"] - began)

    return round


def _agentbarrier(folder: Path) -> Round:
    from agentbarrier import Decision
    from agentbarrier.errors import ApprovalRequired
    from agentbarrier.runtime import PolicyEffect, PolicyRule, RuntimeBarrier, RuntimePolicy, SQLiteRuntimeStore

    def act(key: str) -> float:
        return time.perf_counter()

    store = SQLiteRuntimeStore(folder / "agentbarrier.sqlite")
    policy = RuntimePolicy("1", (PolicyRule("ask", PolicyEffect.REQUIRE_APPROVAL),))
    protected = RuntimeBarrier(policy=policy, store=store).protect(act, tool_name="act", idempotency_key="key")

    def round(number: int) -> float:
        try:
            protected(str(number))
        except ApprovalRequired as required:
            began = time.perf_counter()
            store.decide(required.action.action_id, Decision.APPROVE, decided_by="gabriel")
            return float(protected(str(number)) - began)
        raise AssertionError("it ran without approval")

    return round
