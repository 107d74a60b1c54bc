"""What people and their mail apps do."""

import re
from html import unescape
from urllib.parse import parse_qsl

from tests.bench import GATEWAY, compose
from tests.site import GABRIEL, html_of, text_of


def say(site, run, text, user=GABRIEL, **headers):
    """Reply, poll, and return the run's state."""
    site.reply(run, text, user, **headers)
    site.poll()
    return site.state(run)


def file_newest(site, folder):
    with site.bench.imap(GATEWAY) as client:
        if not client.folder_exists(folder):
            client.create_folder(folder)
        client.select_folder("INBOX")
        client.move([max(client.search("ALL"))], folder)


def last_told(site, run, user=GABRIEL):
    return " ".join(text_of(site.mails(run, user)[-1]).split())


def answer_last(site, run, text="approve", user=GABRIEL):
    """Reply to the latest mail about the run, poll, and return the run's state."""
    site.bench.reply(site.mails(run, user)[-1], text, user)
    site.poll()
    return site.state(run)


def write(site, text, subject="", user=GABRIEL, to=GATEWAY):
    """A fresh mail."""
    site.bench.send(mail := compose(user, to, subject, text), user)
    return mail


def lists(site, user=GABRIEL):
    """The answers to their loose messages."""
    return site.mails("held", user)


def press(site, mail, user=GABRIEL):
    """The first button."""
    address, _, query = unescape(re.search(r'href="mailto:([^"]+)"', html_of(mail))[1]).partition("?")
    fields = dict(parse_qsl(query))
    return write(site, fields["body"], fields["subject"], user, address)
