"""Someone who does what a guide says, at a terminal, and compares what they see with the page.

A code block that names a file after its language is added to that file. In a `console` block each `$` line is run, and
the lines under it must be printed, in that order. Ids, hashes and times may differ, and `…` stands for lines left out.
"""

import os
import pty
import re
import signal
import subprocess
import threading
from contextlib import suppress

from tests.bench import PASSWORD

_RUN_ID = r"\d{8}T\d{6}Z-(\w{8})"
_VARYING = rf"{_RUN_ID}|\d{{4}}-\d\d-\d\dT[\d:.+Z]+\d?|\b[0-9a-f]{{10,}}\b"


def steps(page):
    """Each is a file's name and its text, or a command and the lines that it prints."""
    for language, name, text in re.findall(r"(?ms)^```(\w+) ?(\S*)\n(.*?)^```", page.read_text()):
        if name:
            yield name, text
        elif language == "console":
            for command, *lines in map(str.splitlines, re.split(r"(?m)^\$ ", text)[1:]):
                yield command, [line for line in lines if line != "…"]


class Terminal:
    def __init__(self, command, expected, folder, env):
        self.command, self.text, self._expected, self._home = command, "", expected, env["HOME"]
        self._screen, other_end = pty.openpty()
        ends = dict.fromkeys(["stdin", "stdout", "stderr"], other_end)
        self.process = subprocess.Popen(["bash", "-c", command], cwd=folder, env=env, start_new_session=True, **ends)
        os.close(other_end)
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()

    def _watch(self):
        seen = b""
        with suppress(OSError):  # Linux's way to say that the command has ended.
            while more := os.read(self._screen, 4096):
                seen += more
                self.text = seen.decode(errors="replace").replace("\r", "").replace(self._home, "~")
                if self.text.endswith(": ") and " init " in self.command:
                    os.write(self._screen, f"{self._answer(self.text.splitlines()[-1])}\n".encode())
        os.close(self._screen)

    def _answer(self, question):
        if question.lower().endswith("password: "):
            return PASSWORD
        if question.startswith("Your time zone"):  # Its default is the machine's.
            self._expected = [line for line in self._expected if not line.startswith("Your time zone")]
            return "America/Argentina/Buenos_Aires"
        return ""

    def missing(self):
        seen = iter(re.sub(_VARYING, "*", line).rstrip() for line in self.text.splitlines())
        return [line for line in self._expected if re.sub(_VARYING, "*", line) not in seen]

    def run_ids(self):
        return zip(re.findall(_RUN_ID, "".join(self._expected)), re.findall(_RUN_ID, self.text), strict=False)

    def finish(self):
        code = self.process.wait(60)
        self._watcher.join(10)
        print(f"$ {self.command}\n{self.text}")
        assert (code, self.missing()) == (0, []), f"It exited {code}, and did not print: {self.missing()}"

    def interrupt(self):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGTERM)
            self.process.wait(60)


class Reader:
    """`servers` are flags for `init`, which lead it to this machine's mail servers."""

    def __init__(self, page, folder, env, servers):
        self.folder, self.env, self.terminals = folder, env, []
        self._steps, self._servers = steps(page), servers
        folder.mkdir(parents=True)

    def start(self, words):
        """Follow the guide up to the command that has these words, and return while that one runs."""
        for step, text in self._steps:
            if isinstance(text, str):
                with (self.folder / step).open("a") as file:
                    file.write(text)
            elif secret := re.fullmatch(r"read -rs (\w+) && export \1", step):
                self.env[secret[1]] = self.env[f"TYPED_{secret[1]}"]
            else:
                terminal = self._type(step, text)
                if words and words in step:
                    return terminal
                if not step.endswith("&"):
                    terminal.finish()
        assert not words, f"the guide has no `{words}`"
        return None

    def run(self, words):
        self.start(words).finish()

    def finish(self):
        self.start(None)

    def _type(self, command, expected):
        for earlier in self.terminals:
            for on_the_page, real in earlier.run_ids():
                command = command.replace(on_the_page, real)
        command = command.removesuffix("&")
        command += f" {self._servers}" * command.startswith("gateway init")
        self.terminals.append(Terminal(command, expected, self.folder, self.env))
        return self.terminals[-1]
