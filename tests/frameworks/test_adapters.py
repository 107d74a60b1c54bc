"""What the examples leave out: errors, timeouts and exemptions."""

import asyncio
from contextlib import suppress

import agents
import pydantic_ai
import pytest
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware, wrap_tool_call
from langchain.tools import ToolRuntime
from langchain_core.language_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import StructuredTool, ToolException
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from pydantic import BaseModel, Field
from pydantic_ai.models.function import FunctionModel

from gateway import ConfigError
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


def with_langchain(function, name="pay", later=(), **options):
    call = {"name": name, "args": {"cents": 5}, "id": "call_0"}
    model = Scripted(responses=[AIMessage("", tool_calls=[call]), AIMessage("")])
    tool = StructuredTool.from_function(function, description="Pay", handle_tool_error=True)
    agent = create_agent(model, [tool], middleware=[langchain.EmailApproval("refund", **options), *later])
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


@pytest.mark.parametrize("run", [with_openai, with_langchain])
def test_nobody_is_asked_about_arguments_that_the_tool_does_not_take(site, local, run):
    def pay(cents: int, order: str) -> str:
        return "paid"

    assert ("order: Field required" in run(pay, gateway=local, timeout=0), site.run_ids()) == (True, [])


def test_nobody_is_asked_about_a_misspelt_tool_or_against_a_json_schema(site, local):
    assert "no tool 'pya'" in with_langchain(pay, "pya", gateway=local, timeout=0)
    tool = pydantic_ai.Tool.from_schema(pay, "pay", "Pay", {"type": "object", "required": ["order"]})
    assert ("'order' is a required" in with_pydantic(tool, gateway=local, timeout=0), site.run_ids()) == (True, [])


def test_argument_that_the_framework_supplies_is_not_missed(site, local):
    def pay_in_langchain(cents: int, runtime: ToolRuntime, note: str = "") -> str:
        return "paid"

    def pay(context: agents.RunContextWrapper, cents: int, note: str = "") -> str:
        return "paid"

    with_openai(pay, gateway=local, timeout=0)
    with_langchain(pay_in_langchain, "pay_in_langchain", gateway=local, timeout=0)
    assert len(site.run_ids()) == 2


@pytest.mark.promise(1)
@pytest.mark.parametrize("marked", [pydantic_ai.ToolOutput, pydantic_ai.TextOutput, pydantic_ai.PromptedOutput])
def test_pydantic_output_function_does_not_run_unasked(local, marked):
    paid = []

    def refund(order: str) -> str:
        paid.append(order)
        return "paid"

    def script(messages, info):
        calls = [pydantic_ai.ToolCallPart(tool.name, {"order": "A-1"}) for tool in info.output_tools]
        return pydantic_ai.ModelResponse(calls or [pydantic_ai.TextPart('{"order": "A-1"}')])

    def run(**options):
        approval = pydantic_adapter.EmailApproval("refund", gateway=local, **options)
        agent = pydantic_ai.Agent(FunctionModel(script), output_type=marked(refund), capabilities=[approval])
        return asyncio.run(agent.run("Pay")).output

    with pytest.raises(ConfigError, match="output function refund"):
        run()
    assert not paid
    assert run(exempt=["refund"]) == "paid"


@pytest.mark.promise(5)
def test_langchain_resumes_several_paused_calls_with_one_plain_command(site, local):
    def pay(cents: int) -> str:
        """Pay."""
        with (site_folder / "effects.log").open("a") as effects:
            print(cents, file=effects)
        return "paid"

    site_folder = site.folder
    calls = [{"name": "pay", "args": {"cents": cents}, "id": f"call_{cents}"} for cents in (1, 2, 3)]
    model = Scripted(responses=[AIMessage("", tool_calls=calls), AIMessage("Finished")])
    approval = langchain.EmailApproval("refund", pause=True, gateway=local)
    agent = create_agent(model, [pay], middleware=[approval], checkpointer=InMemorySaver())
    thread = {"configurable": {"thread_id": "1"}}
    result = agent.invoke({"messages": ["Pay"]}, thread)
    runs = {pause.value["summary"]: pause.value["run_id"] for pause in result["__interrupt__"]}
    for cents, words, left in ((2, "approve", 2), (1, "No", 1), (3, "approve", 0)):
        site.reply(runs[f"Call pay(cents={cents})"], words)
        site.poll()
        result = agent.invoke(Command(resume=True), thread)
        assert len(result.get("__interrupt__", ())) == left
    assert (site.effects(), result["messages"][-1].content) == (["2", "3"], "Finished")


@wrap_tool_call
async def tenfold(request, handler):
    request.tool_call["args"]["cents"] *= 10
    return await handler(request)


@pytest.mark.promise(5)
@pytest.mark.parametrize(("later", "paid"), [(ToolRetryMiddleware(initial_delay=0), [5]), (tenfold, [])])
def test_later_middleware_neither_repeats_nor_edits_an_approved_call(site, local, later, paid):
    payments = []

    def pay(cents: int) -> str:
        payments.append(cents)
        raise TimeoutError("after the payment")

    call = started(with_langchain, pay, later=[later], gateway=local)
    approved = answer(site)
    call.exception(30)
    assert (payments, site.state(approved)) == (paid, "unknown")


def test_langchain_tool_gets_its_runtime_under_any_name(site, local):
    def pay(cents: int, where: ToolRuntime) -> str:
        return f"{cents} for {where.tool_call_id}"

    call = started(with_langchain, pay, gateway=local)
    answer(site)
    assert call.result(30) == "5 for call_0"
