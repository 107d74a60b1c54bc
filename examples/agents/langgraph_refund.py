"""LangGraph: a node that pays once, however often the graph is resumed.

Needs the scope `refund` of docs/reference/agents.md.

pip install langgraph langgraph-checkpoint-sqlite
python langgraph_refund.py --crash    # Approve it: it pays, and dies before LangGraph can save that.
python langgraph_refund.py            # LangGraph runs the node again. The gateway does not pay again.
"""

import os
import sys
from pathlib import Path
from typing import TypedDict

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph

import gateway


class Order(TypedDict, total=False):
    order: str
    cents: int
    outcome: str


@gateway.requires_approval("refund", key=lambda order, cents: f"refund-{order}")
def refund(order: str, cents: int) -> str:
    with Path("refunds.log").open("a") as ledger:
        print(order, cents, file=ledger)
    if "--crash" in sys.argv:
        os._exit(1)
    return f"Refunded {cents} cents"


def pay(state: Order) -> Order:
    try:
        return {"outcome": refund(state["order"], state["cents"])}
    except gateway.NotDone as ending:
        return {"outcome": str(ending)}


with SqliteSaver.from_conn_string("checkpoints.sqlite") as saver:
    graph = StateGraph(Order).add_node(pay).add_edge(START, "pay").compile(checkpointer=saver)
    thread = {"configurable": {"thread_id": "A-1001"}}
    start = None if graph.get_state(thread).next else {"order": "A-1001", "cents": 4200}
    print("Starting" if start else "Resuming", flush=True)
    print(graph.invoke(start, thread, durability="sync")["outcome"])
