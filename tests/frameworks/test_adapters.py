"""What the examples leave out: errors, timeouts and exemptions."""

import asyncio
from contextlib import suppress

import agents
import pydantic_ai
import pytest
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from langchain.agents import create_agent
from langchain_core.language_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import StructuredTool, ToolException
from pydantic import BaseModel, Field
from pydantic_ai.models.function import FunctionModel

from gateway.adapters import langchain, openai_agents
from gateway.adapters import pydantic_ai as pydantic_adapter
from tests.doors.support import answer, pending, started


def with_openai(function, tool_options=(), **options):
    tool = openai_agents.EmailApproval("refund", **options)(agents.function_tool(function, **dict(tool_options)))
    echo = ModelStep.respond(lambda call: [assistant_message(call.input[-1]["output"])])
    model = ScriptedModel([[function_call("pay", {"cents": 5}, call_id="call_0")], echo])
    return asyncio.run(agents.Runner.run(agents.Agent("clerk", model=model, tools=[tool]), "Pay")).final_output


def with_pydantic(function, arguments=None, **options):
    def script(messages, info):
        if len(messages) == 1:
            return pydantic_ai.ModelResponse([pydantic_ai.ToolCallPart("pay", arguments or {"cents": 5})])
        return pydantic_ai.ModelResponse([pydantic_ai.TextPart(messages[-1].parts[-1].content)])

    approval = pydantic_adapter.EmailApproval("refund", **options)
    agent = pydantic_ai.Agent(FunctionModel(script), tools=[function], capabilities=[approval])
    return asyncio.run(agent.run("Pay")).output


class Scripted(FakeMessagesListChatModel):
    def bind_tools(self, tools, **options):
        return self


def with_langchain(function, **options):
    call = {"name": "pay", "args": {"cents": 5}, "id": "call_0"}
    model = Scripted(responses=[AIMessage("", tool_calls=[call]), AIMessage("")])
    tool = StructuredTool.from_function(function, description="Pay", handle_tool_error=True)
    agent = create_agent(model, [tool], middleware=[langchain.EmailApproval("refund", **options)])
    return asyncio.run(agent.ainvoke({"messages": ["Pay"]}))["messages"][-2].content


def pay(cents: int) -> str:
    return "paid"


@pytest.mark.parametrize(
    ("run", "error"),
    [(with_openai, ValueError), (with_pydantic, pydantic_ai.ModelRetry), (with_langchain, ToolException)],
)
def test_tool_that_raised_is_not_done_though_its_framework_goes_on(site, local, run, error):
    def pay(cents: int) -> str:
        raise error("after the payment")

    call = started(run, pay, gateway=local)
    approved = answer(site)
    assert (call.exception(30), site.state(approved)) == (None, "unknown")


@pytest.mark.parametrize("run", [with_openai, with_pydantic, with_langchain])
def test_request_that_nobody_waits_for_any_more_is_withdrawn(site, local, run):
    assert "Nothing ran" in run(pay, gateway=local, timeout=0)
    assert [site.state(each) for each in site.run_ids()] == ["cancelled"]


@pytest.mark.parametrize("run", [with_pydantic, with_langchain])
def test_exempt_tool_asks_nobody(site, local, run):
    assert (run(pay, gateway=local, exempt=["pay"]), site.run_ids()) == ("paid", [])


def test_openai_tools_own_timeout_spares_the_wait_and_is_not_done(site, local):
    async def pay(cents: int) -> str:
        await asyncio.sleep(60)

    call = started(with_openai, pay, {"timeout": 0.1}, gateway=local)
    pending(site)
    with suppress(TimeoutError):
        call.result(0.3)
    assert not call.done()
    approved = answer(site)
    assert (call.exception(30), site.state(approved)) == (None, "unknown")


class Transfer(BaseModel):
    cents: int
    to: str = Field("the customer", exclude=True)


def test_pydantic_tool_gets_nothing_that_the_request_does_not_show(site, local):
    def pay(transfer: Transfer, tags: set[int]) -> str:
        return "paid"

    hidden = {"transfer": {"cents": 5, "to": "someone else"}, "tags": []}
    assert ("was not made" in with_pydantic(pay, hidden, gateway=local, timeout=0), site.run_ids()) == (True, [])
    with_pydantic(pay, {"transfer": {"cents": 5}, "tags": [8, 1]}, gateway=local, timeout=0)
    assert site.plan(site.run_ids()[0])["payload"]["arguments"] == {"transfer": {"cents": 5}, "tags": [1, 8]}
