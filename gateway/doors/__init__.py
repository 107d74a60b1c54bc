"""How agents get in: the Python API and its decorator, the coding agents' hook, MCP, `gateway run`, HTTP, SMTP."""
