"""Steps that the doors' tests share."""

import gc
import json
import socket
import subprocess
import sys
import traceback
from concurrent.futures import Future
from threading import Thread

from typer.testing import CliRunner

from gateway import cli
from gateway.store.api_keys import Keys
from tests.site import eventually

PROPOSAL = {"decision_scope": "deploy", "summary": "Deploy the site", "payload": {"version": "1.4.2"}}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def new_key(site, name="robot", scopes=("deploy", "refund", "claude_code"), **options):
    return Keys(site.app.store).add(name, scopes, **options)[1]


def started(function, *args, **kwargs):
    """A future of the call. Its thread is a daemon, so a failed test does not hang on it."""
    future = Future()

    def work():
        try:
            future.set_result(function(*args, **kwargs))
        except BaseException as error:
            future.set_exception(error)

    Thread(target=work, daemon=True).start()
    return future


def threads_in(function):
    """How many threads are inside a function of this name."""
    gc.disable()  # Before Python 3.11.9, a collection inside `_current_frames` can deadlock.
    try:
        stacks = map(traceback.walk_stack, sys._current_frames().values())
    finally:
        gc.enable()
    return sum(any(frame.f_code.co_qualname == function for frame, _ in stack) for stack in stacks)


def pending(site):
    """The id of the run that waits for a reply, once there is one."""
    return eventually(lambda: site.indexed("state = 'pending'"), timeout=60)[-1]


def answer(site, text="approve"):
    """Reply to the run that waits, have the reply read, and return the run's id."""
    site.reply(run := pending(site), text)
    site.poll()
    return run


def tool_call(command="git push", **changes):
    event = {"hook_event_name": "PreToolUse", "session_id": "s1", "tool_use_id": "toolu_01", "cwd": "/srv/site"}
    return json.dumps(event | {"tool_name": "Bash", "tool_input": {"command": command}} | changes)


def waiting_hook(site, *arguments, event=None, **options):
    process = site.spawn("hook", *arguments, stdin=subprocess.PIPE, **options)
    process.stdin.write(event or tool_call())
    process.stdin.close()
    return process


def invoke(*arguments):
    """The command, in this process. An error that it would print is the result's `exception`."""
    return CliRunner().invoke(cli.app, arguments)


def decision_in(output):
    decision = json.loads(output)["hookSpecificOutput"]
    assert decision["hookEventName"] == "PreToolUse"
    return decision["permissionDecision"], decision["permissionDecisionReason"]
