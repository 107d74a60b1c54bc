"""MCP: the calls that a model makes to `gateway mcp`. Needs the scope `deploy` of docs/reference/agents.md."""

import asyncio
import os

from mcp import Client, StdioServerParameters


async def main() -> None:
    # An MCP client passes on only the variables that it is given.
    settings = {name: value for name, value in os.environ.items() if name.startswith("GATEWAY_")}
    async with Client(StdioServerParameters(command="gateway", args=["mcp"], env=settings)) as client:

        async def call(tool: str, **arguments: object) -> dict:
            answer = await client.call_tool(tool, arguments)
            if answer.is_error:
                raise RuntimeError(answer.content[0].text)
            return answer.structured_content

        print("Scopes:", *(scope["name"] for scope in (await call("list_scopes"))["scopes"]))
        run = await call("propose", decision_scope="deploy", summary="Deploy 1.4.2", payload={"version": "1.4.2"})
        while not run["ended_at"]:
            run = await call("check", run_id=run["run_id"], wait_seconds=30)
        print(run["state"], "-", run["next"])


asyncio.run(main())
