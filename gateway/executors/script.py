"""The `script` executor: the operator's program, with the hashed bytes on its standard input."""

import codecs
import io
import os
import re
import shutil
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from gateway.core import binding, jsontext, masking
from gateway.core.approval import Outcome
from gateway.core.errors import ConfigError, ProposalError
from gateway.core.jsontext import Json
from gateway.core.plan import Action, Plan
from gateway.core.proposal import Files, Proposal
from gateway.core.settings import Settings
from gateway.core.settings.scope import Scope
from gateway.core.states import State
from gateway.core.text import decode, one_line
from gateway.core.times import format_duration
from gateway.executors.as_hashed import as_hashed
from gateway.executors.command import (
    MISSING,
    digest_of,
    files_named_in,
    locate,
    pins_its_code,
    program_path,
    scripts_in,
)
from gateway.executors.ports import Executor, Job, Prepared
from gateway.executors.process import Exit, NotStarted, run_process
from gateway.executors.sources import sources
from gateway.store import durable
from gateway.store.binding_key import sealed

INHERITED = ("PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "TMPDIR")


class Script(Executor):
    def __init__(self, settings: Callable[[], Settings], state: Path) -> None:
        self._settings = settings
        self._state, self._scratch = state, state / "work"

    def action(self, scope: Scope) -> Action:
        folder, command = self._settings().folder, scope.command or ()
        scripts = {path: digest_of(locate(folder, path)) for path in (*scripts_in(command, folder), *scope.pin)}
        return Action(kind="script", command=command, scripts=scripts, env_file=scope.env_file)

    def bound(self, action: Action) -> dict[str, str]:
        folder = self._settings().folder
        return _modules(action, folder, _texts(action, folder)) | settings_in(folder, action.env_file)

    def prepare(self, scope: Scope, proposal: Proposal, files: Files) -> Prepared:
        action = self.check(scope)
        for name in files_named_in(action.command):
            if name not in files:
                given = one_line(", ".join(files), 200) or "none"
                raise ProposalError(
                    f"The scope's command needs a file named {name!r}, and the proposal has {given}. Add it to `files`."
                )
        folder = self._settings().folder
        name = Path(next(iter(scripts_in(action.command, folder)), action.command[0])).name
        return Prepared(name, {} if pins_its_code(action.command, scope.pin, folder) else {"unpinned": True})

    def check(self, scope: Scope) -> Action:
        """Raise ConfigError unless the scope's command could start. Nobody should approve what cannot run."""
        folder, action = self._settings().folder, self.action(scope)
        for path, digest in action.scripts.items():
            if digest == MISSING:
                raise ConfigError(f"Cannot read the script {locate(folder, path)}. Check the scope's `command`.")
        require_startable(action.command, folder, "command", read_env_file(folder, action.env_file).get("PATH"))
        return action

    def run(self, job: Job) -> Outcome:
        approval, folder = job.approval, self._settings().folder
        plan, copies = approval.plan, self._scratch / approval.plan.run_id
        action, timeout, copy = plan.policy.action, plan.policy.timeout, self._scratch / f"{plan.run_id}.code"
        try:
            try:
                own = read_env_file(folder, action.env_file)
                if not self._is_as_bound(plan, folder, texts := _texts(action, folder), own):
                    return Outcome(State.APPROVED, "The script or its settings changed just after the claim.")
                shutil.rmtree(copies, ignore_errors=True)
                self._scratch.mkdir(mode=0o700, exist_ok=True)
                copies.mkdir(mode=0o700)
                command = as_hashed(action.command, folder, texts, copy)
            except (ConfigError, OSError) as error:
                raise NotStarted(error) from None
            keep = [job.worker.descriptor]
            exit = launch(command, folder, plan, approval.hashed, approval.files, copies, own, timeout, keep)
        except NotStarted as error:
            state = State.APPROVED if error.may_pass else State.FAILED  # Then it waits for its turn.
            return Outcome(state, f"The script did not start: {error}")
        finally:
            shutil.rmtree(copies, ignore_errors=True)
            with suppress(OSError):
                copy.unlink()
        return _outcome(plan, exit, own)

    def _is_as_bound(self, plan: Plan, folder: Path, texts: dict[Path, bytes], variables: dict[str, str]) -> bool:
        """Whether the very bytes that are about to run are those that were approved."""
        for script, digest in plan.policy.action.scripts.items():
            text = texts.get(path := Path(os.path.normpath(locate(folder, script))))
            if digest != (digest_of(path) if text is None else binding.digest(text)):
                return False
        now = sealed(self._state, _modules(plan.policy.action, folder, texts) | binding.of_settings(variables))
        return plan.bound is None or set(binding.differences(plan.bound, now)) <= {binding.PREVIEW}


def _texts(action: Action, folder: Path) -> dict[Path, bytes]:
    command = [part for part in action.command if not part.startswith("{files}")]
    return sources(folder, [locate(folder, path) for path in action.scripts], command)


def _modules(action: Action, folder: Path, texts: dict[Path, bytes]) -> dict[str, str]:
    """The digests of the code that the scripts bring in. The action has those of the scripts themselves."""
    scripts = {Path(os.path.normpath(locate(folder, path))) for path in action.scripts}
    return {
        binding.named("file", os.path.relpath(path, folder)): binding.digest(texts[path])
        for path in texts.keys() - scripts
    }


def settings_in(folder: Path, env_file: str | None) -> dict[str, str]:
    """The digests of what an `env_file` says besides its secrets."""
    with suppress(ConfigError):
        return binding.of_settings(read_env_file(folder, env_file))
    return {}


def require_startable(command: Sequence[str], folder: Path, key: str, search_path: str | None = None) -> None:
    program = program_path(folder, command[0])
    if (found := shutil.which(program)) is None:
        cause = "is not on PATH: give its path"
        if "/" in program:
            cause = "is not executable: run `chmod +x` on it" if Path(program).exists() else "does not exist"
        raise ConfigError(f"The scope's {key} {program} {cause}.")
    if fault := why_it_cannot_start(Path(found), folder, search_path or os.environ.get("PATH", os.defpath)):
        raise ConfigError(f"The script {found} {fault}.")


def launch(
    command: Sequence[str],
    folder: Path,
    plan: Plan,
    hashed: bytes,
    files: Files,
    copies: Path,
    variables: dict[str, str],
    timeout: float,
    keep: Sequence[int] = (),
) -> Exit:
    """Run a program on copies of the checked bytes, so that it gets no others and cannot spoil the evidence."""
    try:
        for name, content in files.items():
            durable.write(copies / name, content, synced=False)
    except OSError as error:
        raise NotStarted(error) from None
    ours = {"GATEWAY_RUN_ID": plan.run_id, "GATEWAY_PLAN_HASH": plan.plan_hash, "GATEWAY_FILES": str(copies)}
    env = {name: os.environ[name] for name in INHERITED if name in os.environ} | variables | ours
    program, *arguments = (part.replace("{files}", str(copies)) for part in command)
    words = [program_path(folder, program), *arguments]
    return run_process(words, stdin=hashed, cwd=folder, env=env, timeout=timeout, keep=keep)


def _outcome(plan: Plan, exit: Exit, variables: dict[str, str]) -> Outcome:
    printed = {"stdout": exit.stdout, "stderr": exit.stderr, "output": _json_output(exit.stdout)}
    result: Json = {"exit_code": exit.code, **masking.masked(printed, own=variables)}
    last_words = one_line(_last_line(result["stderr"]), 300)
    if exit.timed_out:
        return Outcome(State.UNKNOWN, f"The script was stopped after {format_duration(plan.policy.timeout)}.", result)
    if exit.code < 0:
        return Outcome(State.UNKNOWN, f"The script was killed by signal {-exit.code}.", result)
    if exit.code == 0:
        return Outcome(State.DONE, "", result)
    state = State.UNKNOWN if exit.code in plan.policy.unknown_exit_codes else State.FAILED
    return Outcome(state, f"The script exited with {exit.code}. {last_words}".strip(), result)


def _json_output(stdout: str) -> Json | None:
    """A script reports by printing a JSON object, alone or as its last line."""
    for text in (stdout, _last_line(stdout)):
        with suppress(ValueError):
            if text.lstrip().startswith("{"):
                jsontext.check(value := jsontext.parse(text))
                return dict(value)
    return None


def _last_line(text: str) -> str:
    return text.rstrip().rpartition("\n")[2]


def read_env_file(folder: Path, name: str | None) -> dict[str, str]:
    if name is None:
        return {}
    from dotenv.parser import parse_stream  # noqa: PLC0415 (library)

    path = locate(folder, name)
    try:
        # No interpolation: ${GATEWAY_PASSWORD} must not be a way to the gateway's secrets.
        lines = list(parse_stream(io.StringIO(decode(path.read_bytes()), newline=None)))
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise ConfigError(f"Cannot read {path}: {cause}. Check the scope's `env_file`.") from error
    for line in lines:
        if line.error or (line.key and line.value is None):  # It is not quoted, since it may hold a secret.
            text = line.original.string
            number = line.original.line + text[: -len(text.lstrip())].count("\n")
            raise ConfigError(f"Cannot read line {number} of {path}. Write it as NAME=value, with any quote closed.")
    masking.learn(variables := {line.key: line.value for line in lines if line.key and line.value is not None})
    return variables


# Whether the system could start an executable file. Its own errors, "No such file" and "Exec format", mislead.


_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def why_it_cannot_start(program: Path, folder: Path, search_path: str) -> str | None:
    """The cause and its remedy, for a program that is to run in `folder` with this PATH. None if none is seen."""
    try:
        with program.open("rb") as file:
            head = file.read(1024)
    except OSError:  # A binary may be executable without being readable.
        return None
    if head.startswith(_MARKS):
        return "starts with a byte order mark, where #! must be: save it as UTF-8 without one"
    if not head.startswith(b"#!"):
        return None if b"\0" in head else "has no #! line: start it with one, such as #!/bin/sh"
    line = os.fsdecode(head[2:].partition(b"\n")[0].partition(b"\0")[0])
    if "\r" in line:
        return "has Windows line endings (CRLF), which break its #! line: save it with LF, or run `dos2unix` on it"
    if not (words := line.split()):
        return "names no interpreter in its #! line: write one, such as #!/bin/sh"
    if shutil.which(folder / words[0]) is None:
        return f"needs {words[0][:200]!r}, which is missing or not executable: install it, or correct the #! line"
    return _env_fault(words[1:], folder, search_path) if Path(words[0]).name == "env" else None


def _env_fault(words: list[str], folder: Path, search_path: str) -> str | None:
    """Why the words after `env` in a #! line cannot start. Options, variables and quoting are not judged."""
    splits = words[:1] == ["-S"]
    name, *arguments = words[splits:] or [""]
    if not re.fullmatch(r"[\w/][\w/.+-]*", name):
        return None
    if arguments and not splits and sys.platform == "linux":
        return "gives `env` several words in its #! line, which Linux passes as one: write `env -S`"
    places = os.pathsep.join(str(folder / place) for place in search_path.split(os.pathsep))
    if shutil.which(folder / name if "/" in name else name, path=places) is None:
        return f"needs {name[:200]!r}, which is not on PATH: install it, or give its path in the #! line"
    return None
