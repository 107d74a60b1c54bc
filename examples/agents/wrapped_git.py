"""mcp-server-git, unedited, behind approval. Needs the scope `claude_code` of docs/reference/agents.md.

pip install mcp-server-git
python wrapped_git.py REPOSITORY    # Reads its status at once, and makes a branch once that is approved.
"""

import asyncio
import os
import sys

from mcp import Client, StdioServerParameters

WRAP = ["mcp", "--wrap", "--scope", "claude_code", "--allow", "git_status", "--", "mcp-server-git"]


async def main(repository: str) -> None:
    async with Client(StdioServerParameters(command="gateway", args=WRAP, env=dict(os.environ))) as git:
        for tool, arguments in (("git_status", {}), ("git_create_branch", {"branch_name": "release"})):
            result = await git.call_tool(tool, {"repo_path": repository, **arguments})
            print(result.content[0].text, flush=True)


asyncio.run(main(sys.argv[1]))
