"""Debian's Roundcube on the mail bench, and a person using it. `make test-roundcube` unpacks it."""

import json
import shutil
import socket
import sqlite3
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

from tests.bench import HOST, PASSWORD
from tests.site import GABRIEL, eventually

UNPACKED = Path(__file__).parents[2] / ".venv/roundcube"
PROGRAM = UNPACKED / "usr/share/roundcube"


@contextmanager
def serving(bench, folder, *, html_editor):
    """Yields its address."""
    shutil.copytree(UNPACKED / "etc/roundcube", folder)
    with closing(sqlite3.connect(folder / "db")) as database:
        database.executescript((PROGRAM / "SQL/sqlite.initial.sql").read_text())
    trust = {"ssl": {"cafile": str(bench.ca_file)}}
    config = {
        "db_dsnw": f"sqlite:///{folder}/db",
        "imap_host": f"{HOST}:{bench.imap_port}",
        "smtp_host": f"tls://{HOST}:{bench.smtp_port}",
        "smtp_conn_options": trust,
        "des_key": "twenty-four-characters!!",
        "temp_dir": str(folder),
        "log_dir": str(folder),
        "language": "en_US",
        "htmleditor": int(html_editor),
        "reply_mode": 1,  # Above the quote.
    }
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "config.inc.php").write_text(
        "<?php $config = json_decode(file_get_contents(__DIR__ . '/config.json'), true);"
    )
    (folder / "place.php").write_text("<?php define('INSTALL_PATH', $_SERVER['DOCUMENT_ROOT'] . '/');")
    with socket.create_server((HOST, 0)) as free:
        port = free.getsockname()[1]
    command = [
        shutil.which("php"),
        "-d",
        f"auto_prepend_file={folder}/place.php",
        "-S",
        f"{HOST}:{port}",
        "-t",
        PROGRAM,
    ]
    environment = {"ROUNDCUBE_CONFIG_DIR": str(folder)}
    with (folder / "php.log").open("w") as log, subprocess.Popen(command, env=environment, stderr=log) as server:
        try:
            eventually(lambda: "started" in (folder / "php.log").read_text())
            yield f"http://{HOST}:{port}/"
        finally:
            server.terminate()


class Webmail:
    def __init__(self, page, url):
        self._page, self._url = page, url

    def open_newest(self):
        page = self._page
        page.goto(self._url)
        page.fill("#rcmloginuser", GABRIEL)
        page.fill("#rcmloginpwd", PASSWORD)
        page.click("#rcmloginsubmit")
        page.goto(self._url + page.locator("#messagelist td.subject a").first.get_attribute("href").lstrip("./"))

    def reply(self, words):
        self._page.click("#toolbar-menu a.reply")
        self._send(words)

    def press(self, label, words=""):
        """`words` are typed after what the button wrote."""
        self._page.locator("#messagebody").get_by_role("link", name=label, exact=True).first.click()
        (compose := self._page.locator("#mailto-menu a.compose")).wait_for()  # The menu opens a moment later.
        compose.dispatch_event("click")  # It is marked as disabled, and works.
        self._send(words, at_the_end=True)

    def _send(self, words, *, at_the_end=False):
        page = self._page
        page.wait_for_function("window.rcmail && rcmail.env.action == 'compose' && rcmail.commands.send")
        editor = page.locator("#composebody")
        if page.input_value("input[name=_is_html]") == "1":  # Never after a button: its text is plain.
            page.wait_for_function("window.tinymce && tinymce.activeEditor && tinymce.activeEditor.initialized")
            editor = page.frame_locator("#composebody_ifr").locator("body")
        editor.press("Control+End" if at_the_end else "Control+Home")
        editor.press_sequentially(words)
        page.click("button.send")
        page.wait_for_url(lambda url: "_action=compose" not in url)
