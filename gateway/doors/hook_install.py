"""`hook --install`: adding the hook to the user's own settings of a coding agent."""

import json
import math
import os
import re
import shlex
import shutil
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gateway.core import jsontext, limits
from gateway.core.errors import ConfigError
from gateway.core.jsontext import Json
from gateway.core.text import decode
from gateway.doors.hook_events import CLAUDE, CODEX, GEMINI, GEMINI_CALL, PROMPT

# For when Python itself does not start. Codex and Gemini CLI ignore status 2 without a reason.
_OR_BLOCK = " || { echo 'The approval hook failed, so the call is denied.' >&2; exit 2; }"
_SLACK = 60  # Seconds by which the agent outwaits the hook.
_GEMINI_READS = "read_file|read_many_files|list_directory|glob|grep_search|search_file_content|google_web_search"
_GEMINI_TALKS = "ask_user|write_todos|update_topic|get_internal_docs|enter_plan_mode|complete_task"


@dataclass(frozen=True)
class _Agent:
    name: str
    variable: str  # It names a folder in place of `home`.
    home: str
    file: str
    event: str
    matcher: str
    left_to_do: str

    @property
    def path(self) -> Path:
        return Path(os.environ.get(self.variable) or self.home, self.file).expanduser()

    def entry(self, command: str, seconds: float) -> Json:
        seconds = math.ceil(seconds) + _SLACK
        limit = {"timeout": 1000 * seconds} if self.name == GEMINI else {"timeout": seconds, "onFailure": "block"}
        return {"matcher": self.matcher, "hooks": [{"type": "command", "command": command + _OR_BLOCK} | limit]}


_AGENTS = {
    "claude": _Agent(
        CLAUDE,
        "CLAUDE_CONFIG_DIR",
        "~/.claude",
        "settings.json",
        PROMPT,
        "^(?!(AskUserQuestion|ExitPlanMode)$)",  # These prompts want more than a yes.
        "Start Claude Code anew. What its rules or its permission mode allow without a prompt is not mailed.",
    ),
    "codex": _Agent(
        CODEX,
        "CODEX_HOME",
        "~/.codex",
        "hooks.json",
        PROMPT,
        ".*",
        "Start Codex and trust the hook under /hooks. Until then Codex skips it in silence, also after a new install. "
        "What its sandbox or its approval policy allows without a prompt is not mailed.",
    ),
    "gemini": _Agent(
        GEMINI,
        "GEMINI_CLI_HOME",
        "~",
        ".gemini/settings.json",
        GEMINI_CALL,
        f"^(?!({_GEMINI_READS}|{_GEMINI_TALKS})$)",
        "Start Gemini CLI anew. No hook can answer its own prompts; --yolo ends them, also for what is not mailed. "
        "Without --only, every command is mailed, as is every tool that does more than read.",
    ),
}


def install(which: str, options: Sequence[str], seconds: float) -> list[str]:
    """Add `gateway hook` with these options, in place of an earlier install. Returns what to tell the user."""
    if not (agent := _AGENTS.get(which)):
        raise ConfigError(f"--install takes one of {', '.join(_AGENTS)}.")
    # With -P, a gateway.py in the agent's working folder cannot stand in for the gateway.
    entry = agent.entry(shlex.join([sys.executable, "-P", "-m", "gateway", "hook", *options]), seconds)
    path = agent.path.resolve()  # A link stays a link.
    try:
        settings = _read(path)
        hooks = settings.setdefault("hooks", {})
        hooks[agent.event] = others = _without_ours(hooks.get(agent.event, []))
    except (ValueError, TypeError, AttributeError) as error:
        cause = error if isinstance(error, ValueError) else "its hooks are not in the usual form"
        added = json.dumps({"hooks": {agent.event: [entry]}})
        raise ConfigError(f"{path} was left alone: {cause}. Mend it, or add this by hand: {added}") from None
    said = [f"Added the hook to {path}.", agent.left_to_do]
    if re.search(r"gateway[^\"]* hook\b", json.dumps(hooks)):
        said.append("That file has another `gateway hook`. Remove it, or a call may be asked about twice.")
    if re.search(r'"disableAllHooks": true|"hooksConfig": {[^}]*"enabled": false', json.dumps(settings)):
        said.append("That file turns all hooks off. Turn them on, or nothing is mailed.")
    others.append(entry)
    _write(path, settings)
    return said


def _read(path: Path) -> Any:
    if not path.exists():
        return {}
    if path.stat().st_size > limits.CONFIG_BYTES:
        raise ValueError(f"it is larger than {limits.in_words(limits.CONFIG_BYTES)}")
    return jsontext.parse(decode(path.read_bytes()).strip() or "{}")


def _without_ours(entries: list[Json]) -> list[Json]:
    kept: list[Json] = []
    for entry in entries:
        hooks = entry.get("hooks", [])
        others = [hook for hook in hooks if not hook.get("command", "").endswith(_OR_BLOCK)]
        kept += [entry] if others == hooks else [entry | {"hooks": others}] if others else []
    return kept


def _write(path: Path, settings: Json) -> None:
    """Replace the file in one step, and keep its mode: it may hold keys."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        with (new := Path(folder, path.name)).open("wb") as file:
            file.write(jsontext.dump(settings, indent=2) + b"\n")
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, new)
        new.replace(path)
