#!/bin/sh
# The hook, fed what Claude Code sends before a tool call. Needs the scope `claude_code` of docs/reference/agents.md.
gateway hook --scope claude_code --timeout 9m <<'EVENT' || exit 2
{"hook_event_name": "PreToolUse", "session_id": "example", "tool_use_id": "toolu_01", "cwd": "/srv/site",
 "tool_name": "Bash", "tool_input": {"command": "git push origin main"}}
EVENT
