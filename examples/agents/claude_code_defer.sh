#!/bin/sh
# Claude Code with no process left waiting. Needs the scope `claude_code` of docs/reference/agents.md.
#   claude_code_defer.sh "Push the branch"    Ends with "stop_reason": "tool_deferred", and a session_id.
#   claude_code_defer.sh --resume SESSION     Once there is an answer: makes the call, or hears the no.
exec claude -p "$@" --output-format json --allowedTools Bash --settings '{"hooks": {"PreToolUse": [
  {"matcher": "Bash|PowerShell|Monitor", "hooks": [{"type": "command", "command": "gateway hook --defer || exit 2"}]}]}}'
