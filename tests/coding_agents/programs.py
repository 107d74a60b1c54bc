"""The real Claude Code, Codex and Gemini CLI, each against a local stand-in for its model.

The model asks for the shell commands that it is given, one a turn, and then ends. Claude's turn may instead be a list
of whole Bash inputs.
"""

import json
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PROGRAMS = Path(__file__).parents[2] / ".tools/coding-agents/node_modules/.bin"


class Agent:
    def __init__(self, folder):
        self.folder, self.home = folder, Path(os.environ["HOME"])
        self.commands = []
        self.told = ""  # The model's last request, with the results of its calls.
        self.turn = 0
        agent = self

        class Model(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"])).decode()
                command = None
                if json.loads(body).get("tools"):  # The others are side questions, as for a title.
                    agent.told, command = body, agent.commands.pop(0) if agent.commands else None
                agent.turn += 1
                self.send_response(200)
                self.send_header("Content-Type", "text/event-stream")
                self.end_headers()
                for event in agent.events(command):
                    name = f"event: {event['type']}\n" if "type" in event else ""
                    self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, daemon=True).start()
        self.environment = {name: os.environ[name] for name in ("HOME", "PATH", "GATEWAY_PASSWORD")}
        # Whatever else a program would fetch goes to the stand-in too, which serves none of it.
        self.environment |= {"HTTPS_PROXY": self.url, "NO_PROXY": "127.0.0.1"}
        self.set_up()

    def write(self, name, text):
        (self.home / name).parent.mkdir(parents=True, exist_ok=True)
        (self.home / name).write_text(text)

    def start(self, program, *arguments):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen(
            [PROGRAMS / program, *arguments], cwd=self.folder, env=self.environment, text=True, **pipes
        )

    def run(self, *commands):
        """One headless session. Returns what the model was last told."""
        self.commands = list(commands)
        with self.start(*self.command) as process:
            try:
                output = process.communicate("", timeout=100)[0]
            finally:
                process.kill()
        assert not self.commands, output
        return self.told

    def trust(self):
        """Do what `--install` says is left."""

    def close(self):
        self.server.shutdown()
        self.server.server_close()


class Claude(Agent):
    key, name, settings = "claude", "Claude Code", ".claude/settings.json"
    command = ("claude", "-p", "Go", "--permission-mode", "default")

    def set_up(self):
        self.environment |= {"ANTHROPIC_BASE_URL": self.url, "ANTHROPIC_API_KEY": "stand-in"}
        off = ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER")
        self.environment |= dict.fromkeys(off, "1")

    def events(self, command):
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"msg_{self.turn}", "type": "message", "role": "assistant", "model": "stand-in"}
        yield {"type": "message_start", "message": message | {"content": [], "usage": usage}}
        for index, given in enumerate([{"command": command}] if isinstance(command, str) else command or [None]):
            block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."}
            if given:
                block = {"type": "tool_use", "id": f"toolu_{self.turn}_{index}", "name": "Bash", "input": {}}
                delta = {"type": "input_json_delta", "partial_json": json.dumps(given)}
            yield {"type": "content_block_start", "index": index, "content_block": block}
            yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        yield {"type": "message_delta", "delta": {"stop_reason": "tool_use" if command else "end_turn"}, "usage": usage}
        yield {"type": "message_stop"}


class Codex(Agent):
    key, name, settings = "codex", "Codex", ".codex/hooks.json"
    command = ("codex", "exec", "--skip-git-repo-check", "Go")

    def set_up(self):
        config = f"""
            model = "stand-in"
            model_provider = "local"
            approval_policy = "on-request"
            sandbox_mode = "read-only"
            check_for_update_on_startup = false
            analytics.enabled = false
            feedback.enabled = false
            features = {{ plugins = false, apps = false, shell_snapshot = false }}
            model_providers.local = {{ name = "local", base_url = "{self.url}", wire_api = "responses" }}
        """
        self.write(".codex/config.toml", config)

    def trust(self):
        with self.start("codex", "app-server") as server:

            def ask(id, method, **params):
                print(json.dumps({"id": id, "method": method, "params": params}), file=server.stdin, flush=True)
                answers = (json.loads(line) for line in server.stdout if line.startswith("{"))
                return next(answer for answer in answers if answer.get("id") == id)["result"]

            ask(1, "initialize", clientInfo={"name": "test", "version": "1"})
            hooks = ask(2, "hooks/list", cwds=[str(self.folder)])["data"][0]["hooks"]
        with (self.home / ".codex/config.toml").open("a") as config:
            for hook in hooks:
                config.write(f'\n[hooks.state."{hook["key"]}"]\ntrusted_hash = "{hook["currentHash"]}"\n')

    def events(self, command):
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}
        if command:  # A command that writes asks to leave the sandbox, as a real model's would.
            leave = {"sandbox_permissions": "require_escalated", "justification": "It writes."}
            given = {"cmd": command, "login": False} | ({} if command == "ls" else leave)
            item = {"type": "function_call", "call_id": f"call_{self.turn}", "name": "exec_command"}
            item["arguments"] = json.dumps(given)
        yield {"type": "response.created", "response": {"id": f"resp_{self.turn}"}}
        yield {"type": "response.output_item.done", "item": item}
        yield {"type": "response.completed", "response": {"id": f"resp_{self.turn}"}}


class Gemini(Agent):
    key, name, settings = "gemini", "Gemini CLI", ".gemini/settings.json"
    command = ("gemini", "--yolo", "--model", "stand-in", "--prompt", "Go")

    def set_up(self):
        self.environment |= {"GOOGLE_GEMINI_BASE_URL": self.url, "GEMINI_API_KEY": "stand-in"}
        self.environment |= {"GEMINI_CLI_TRUST_WORKSPACE": "true", "GEMINI_CLI_NO_RELAUNCH": "true"}
        del self.environment["HTTPS_PROXY"]  # It would send the model's requests there as well.
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "telemetry": {"enabled": False},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "tools": {"useRipgrep": False},
        }
        self.write(self.settings, json.dumps(settings))

    def events(self, command):
        part = {"functionCall": {"name": "run_shell_command", "args": {"command": command}}}
        content = {"role": "model", "parts": [part if command else {"text": "Done."}]}
        yield {"candidates": [{"content": content, "finishReason": "STOP"}]}
