"""How agents get in: the Python API and its decorator, the Claude Code hook, MCP and HTTP."""
