"""A mail as Chromium shows it at a phone's width, under its sender and subject."""

import html
import re
import subprocess

from tests.site import html_of

_WIDTH = 375
_PAGE = """<!doctype html><meta charset="utf-8">
<body style="margin:0;background:#fff" onload="frame.height = frame.contentDocument.documentElement.scrollHeight;
  document.title = phone.offsetHeight">
<div id="phone" style="width:{width}px;box-sizing:border-box;border:1px solid #d0d7de">
<div style="padding:10px 12px;background:#f6f8fa;font:13px sans-serif">{sender}<br><b>{subject}</b></div>
<iframe id="frame" height="0" style="display:block;width:100%;border:0" srcdoc="{body}"></iframe></div>"""


def photograph(mail, picture, scratch):
    parts = {"sender": mail["From"], "subject": mail["Subject"], "body": html_of(mail)}
    page = scratch / "mail.html"
    page.write_text(_PAGE.format(width=_WIDTH, **{name: html.escape(text) for name, text in parts.items()}))
    offline = ["--host-resolver-rules=MAP * ~NOTFOUND", "--disable-background-networking", "--no-proxy-server"]
    browser = ["chromium", "--headless", "--no-sandbox", "--hide-scrollbars", f"--user-data-dir={scratch / 'browser'}"]

    def show(*flags):
        command = [*browser, *offline, *flags, page.as_uri()]
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=60).stdout

    height = re.search(r"<title>(\d+)", show("--dump-dom"))[1]
    show(f"--screenshot={picture}", f"--window-size={_WIDTH},{height}", "--force-device-scale-factor=1.5")
