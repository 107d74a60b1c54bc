"""OpenAI Agents: a tool that pays once, however often its state is resumed.

Needs the scope `refund` of docs/reference/agents.md.

pip install openai-agents
python with_openai_agents.py            # Blocks until the person has answered.
python with_openai_agents.py pause      # Asks, saves its state, and exits.
python with_openai_agents.py resume     # Goes on from that state. Run it twice: it pays once.

The model is scripted, so no API key is needed. With --native, the framework's own approval is used instead.
"""

import asyncio
import sys
from pathlib import Path

from agents import Agent, Runner, RunState, function_tool, set_tracing_disabled
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from shop import next_call, refund

from gateway.adapters.openai_agents import EmailApproval

SAVED = Path("saved.state")
native, pause = "--native" in sys.argv, bool({"pause", "resume"} & {*sys.argv})
set_tracing_disabled(True)


def script(call):
    results = [item["output"] for item in call.input if item.get("type") == "function_call_output"]
    if arguments := next_call(results):
        return [function_call("refund", arguments, call_id=f"call_{len(results)}")]
    return [assistant_message(results[-1])]


approval = EmailApproval("refund", pause=pause)
tool = function_tool(refund, needs_approval=True) if native else approval(refund)
agent = Agent(name="clerk", model=ScriptedModel([ModelStep.respond(script)] * 3), tools=[tool])


async def main():
    start = "Refund order A-1001"
    if "resume" in sys.argv:
        start = await approval.ready(await RunState.from_string(agent, SAVED.read_text()))
        for call in start.get_interruptions() if native else ():
            start.approve(call)
    result = await Runner.run(agent, start)
    if result.interruptions:
        SAVED.write_text(result.to_state().to_string())
    print("Paused" if result.interruptions else result.final_output)


asyncio.run(main())
