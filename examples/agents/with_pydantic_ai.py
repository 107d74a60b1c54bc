"""Pydantic AI: a tool that pays once, however often its state is resumed.

Needs the scope `refund` of docs/reference/agents.md.

pip install pydantic-ai-slim
python with_pydantic_ai.py            # Blocks until the person has answered.
python with_pydantic_ai.py pause      # Asks, saves its state, and exits.
python with_pydantic_ai.py resume     # Goes on from that state. Run it twice: it pays once.

The model is scripted, so no API key is needed. With --native, the framework's own approval is used instead.
"""

import pickle
import sys
from pathlib import Path

from pydantic_ai import Agent, DeferredToolRequests, ModelResponse, TextPart, Tool, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from shop import next_call, refund

from gateway.adapters.pydantic_ai import EmailApproval

SAVED = Path("saved.state")
native, pause = "--native" in sys.argv, bool({"pause", "resume"} & {*sys.argv})


def script(messages, info):
    results = [part.content for message in messages for part in message.parts if part.part_kind == "tool-return"]
    arguments = next_call(results)
    return ModelResponse([ToolCallPart("refund", arguments) if arguments else TextPart(results[-1])])


agent = Agent(
    FunctionModel(script),
    tools=[Tool(refund, requires_approval=native)],
    capabilities=[] if native else [EmailApproval("refund", pause=pause)],
    output_type=[str, DeferredToolRequests],
)

if "resume" in sys.argv:
    history, waiting = pickle.loads(SAVED.read_bytes())
    result = agent.run_sync(message_history=history, deferred_tool_results=waiting.build_results(approve_all=True))
else:
    result = agent.run_sync("Refund order A-1001")
if paused := isinstance(result.output, DeferredToolRequests):
    SAVED.write_bytes(pickle.dumps((result.all_messages(), result.output)))
print("Paused" if paused else result.output)
