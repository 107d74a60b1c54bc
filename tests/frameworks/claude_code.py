"""The real Claude Code binary, against a local stand-in for the Messages API that makes the calls it is given."""

import json
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec
from pathlib import Path

BINARY = Path(find_spec("claude_agent_sdk").origin).with_name("_bundled") / "claude"


class ClaudeCode:
    def __init__(self, folder):
        self.folder = folder
        self.turns = []  # Each a list of Bash inputs.
        self.results = []  # What the model was told of its calls, as of its last request.
        self.calls = 0
        model = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                self.send_response(200)
                self.send_header("Content-Type", "text/event-stream")
                self.end_headers()
                for event in model.events(request):
                    self.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=self.server.serve_forever, daemon=True).start()

    def events(self, request):
        inputs = []
        if request.get("tools"):
            blocks = [block for message in request["messages"] for block in message["content"]]
            self.results = [str(b["content"]) for b in blocks if isinstance(b, dict) and b["type"] == "tool_result"]
            inputs = self.turns.pop(0) if self.turns else []
        usage = {"input_tokens": 1, "output_tokens": 1}
        self.calls += 1
        message = {"id": f"msg_{self.calls}", "type": "message", "role": "assistant", "model": request["model"]}
        yield {"type": "message_start", "message": message | {"content": [], "usage": usage}}
        for index, given in enumerate(inputs or [None]):
            block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."}
            if given:
                block = {"type": "tool_use", "id": f"toolu_{self.calls}_{index}", "name": "Bash", "input": {}}
                delta = {"type": "input_json_delta", "partial_json": json.dumps(given)}
            yield {"type": "content_block_start", "index": index, "content_block": block}
            yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        yield {"type": "message_delta", "delta": {"stop_reason": "tool_use" if inputs else "end_turn"}, "usage": usage}
        yield {"type": "message_stop"}

    def with_hooks(self, *commands, resume=None):
        """One `claude -p`. Bash is allowed, so only the hooks stand between the model and the command."""
        hooks = [{"type": "command", "command": command} for command in commands]
        settings = json.dumps({"hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": hooks}]}})
        options = ["--settings", settings, *(["--resume", resume] if resume else [])]
        return self(BINARY, "-p", "Go", "--output-format", "json", "--allowedTools", "Bash", *options)

    def __call__(self, *command):
        environment = {name: os.environ[name] for name in ("HOME", "GATEWAY_PASSWORD")} | {
            "PATH": f"{BINARY.parent}{os.pathsep}{os.environ['PATH']}",
            "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{self.server.server_port}",
            "ANTHROPIC_API_KEY": "stand-in",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_TELEMETRY": "1",
            "DISABLE_AUTOUPDATER": "1",
        }
        finished = subprocess.run(command, cwd=self.folder, env=environment, input=b"", capture_output=True, timeout=90)
        assert finished.stdout, finished.stderr
        return json.loads(finished.stdout)

    def close(self):
        self.server.shutdown()
        self.server.server_close()
