"""LangChain: a tool that pays once, however often its state is resumed.

Needs the scope `refund` of docs/reference/agents.md.

pip install langchain langgraph-checkpoint-sqlite
python with_langchain.py            # Blocks until the person has answered.
python with_langchain.py pause      # Asks, saves its state, and exits.
python with_langchain.py resume     # Goes on from that state. Run it twice: it pays once.

The model is scripted, so no API key is needed. With --native, the framework's own approval is used instead.
"""

import sys

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command
from shop import next_call, refund

from gateway.adapters.langchain import EmailApproval

native, pause = "--native" in sys.argv, bool({"pause", "resume"} & {*sys.argv})


class Scripted(BaseChatModel):
    _llm_type = "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *args, **options):
        results = [message.content for message in messages if message.type == "tool"]
        if arguments := next_call(results):
            message = AIMessage("", tool_calls=[{"name": "refund", "args": arguments, "id": f"call_{len(results)}"}])
        else:
            message = AIMessage(results[-1])
        return ChatResult(generations=[ChatGeneration(message=message)])


approval = HumanInTheLoopMiddleware({"refund": True}) if native else EmailApproval("refund", pause=pause)
with SqliteSaver.from_conn_string("saved.state") as saver:
    agent = create_agent(Scripted(), [refund], middleware=[approval], checkpointer=saver)
    start = {"messages": ["Refund order A-1001"]}
    if "resume" in sys.argv:
        start = Command(resume={"decisions": [{"type": "approve"}]} if native else True)
    result = agent.invoke(start, {"configurable": {"thread_id": "A-1001"}})
    print("Paused" if "__interrupt__" in result else result["messages"][-1].content)
