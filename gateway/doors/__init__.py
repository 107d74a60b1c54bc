"""How agents get in: the Python API and its decorator, the coding agents' hook, MCP and HTTP."""
