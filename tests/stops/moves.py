"""What people and their mail apps do."""

from tests.bench import GATEWAY
from tests.site import GABRIEL, text_of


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
