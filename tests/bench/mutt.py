"""A real mutt, on a terminal of its own, answers the newest mail in a user's INBOX."""

import os
import pty
import select
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from tests.bench.accounts import PASSWORD
from tests.bench.programs import MUTT

# The "editor" puts the typed text above mutt's own quotation. It dates the file back, since mutt asks about one that
# is newer than mutt's own coarse clock.
_EDITOR = 'cat "$HOME/typed" "$1" >"$HOME/edited" && cat "$HOME/edited" >"$1" && touch -t 200001010000 "$1"\n'

_MUTTRC = """\
set from="{user}" realname="{name}" hostname="{domain}" tmpdir="{home}" editor="sh {home}/editor"
set imap_user="{user}" imap_pass="{password}" folder="imaps://localhost:{bench.imaps_port}/"
set spoolfile="+INBOX" record="+Sent" postponed="+Drafts"
set smtp_url="smtp://{user}@localhost:{bench.smtp_port}/" smtp_pass="{password}" smtp_authenticators="plain"
set ssl_ca_certificates_file="{bench.ca_file}" ssl_force_tls=yes use_ipv6=no charset=utf-8 user_agent=yes
set sort=mailbox-order fast_reply=yes include=yes reply_to=yes abort_unmodified=no sleep_time=0 quit=yes mark_old=no
push <last-entry><reply><send-message><quit>
"""


def reply(bench, user, text, timeout=30):
    """Return what mutt drew on its screen."""
    name, _, domain = user.partition("@")
    with tempfile.TemporaryDirectory(dir=bench.root) as home:
        settings = _MUTTRC.format(user=user, name=name, domain=domain, home=home, password=PASSWORD, bench=bench)
        for file, content in (("muttrc", settings), ("editor", _EDITOR), ("typed", f"{text}\n\n")):
            Path(home, file).write_text(content, encoding="utf-8")
        environment = {"HOME": home, "PATH": os.defpath, "TERM": "vt100", "LC_ALL": "C.UTF-8"}
        return _on_a_terminal([MUTT, "-n", "-F", f"{home}/muttrc"], environment, time.monotonic() + timeout)


def _on_a_terminal(command, environment, deadline):
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        command, stdin=theirs, stdout=theirs, stderr=theirs, env=environment, start_new_session=True
    )
    os.close(theirs)
    screen = b""
    try:
        with suppress(OSError):  # Linux reports a closed terminal as an error.
            while select.select([ours], [], [], max(0, deadline - time.monotonic()))[0] and (
                more := os.read(ours, 4096)
            ):
                screen += more
    finally:
        process.kill()
        process.wait()
        os.close(ours)
    return screen.decode(errors="replace")
