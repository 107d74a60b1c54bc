"""A private mail provider on 127.0.0.1: Dovecot (or else pymap), SMTP with faults, DKIM and its DNS, and mutt.

    with MailBench() as bench:
        bench.send(compose(GATEWAY, "ana@example.com", "Deploy?", "Yes or no."), GATEWAY)
        bench.reply(bench.wait_for("ana@example.com", lambda mail: True), "approve", "ana@example.com")

Every address in `USERS` or `more_users` logs in with `PASSWORD` and has INBOX, Sent, Junk and Drafts. Mail whose From
is the logged-in user is DKIM-signed and stamped `dmarc=pass` by `AUTHSERV_ID`; any other mail is stamped `dmarc=fail`.

Where it listens, on `HOST`
    imaps_port, smtps_port      implicit TLS, under the authority in `ca_file`
    imap_port, smtp_port        clear text, with STARTTLS on offer
    dns_port                    DKIM keys, over UDP

Mail in
    send(message, as_user)                  over SMTP to To and Cc; `as_user=None` sends with no login
    reply(original, text, as_user)          threaded, with `text` above the quote; returns the reply
    reply_with_mutt(user, text)             a real mutt answers the newest mail in INBOX; returns the reply
    deliver(user, raw, folder="INBOX")      these bytes exactly, with no SMTP, stamp or signature
    bulk_load(user, count, folder="INBOX")  unrelated mail, quickly (under pymap, copies of one mail)

Mail out
    accepted                                an `AcceptedMail` for each SMTP submission
    messages(user, folder="INBOX")          parsed, oldest first; sets no flag and works during an outage
    wait_for(user, predicate, timeout=10)   the first match in INBOX
    imap(user, tls=False)                   a logged-in IMAPClient

Trouble
    faults                                  an `SmtpFaults`, to change or replace
    dns.outage, dns.records, dns.queries    None, "servfail" or "silence"; name to TXT; the names asked for
    stop_imap(), start_imap()               sessions are cut and refused, while mail still arrives
    change_uidvalidity(user, folder="INBOX")    also renumbers the folder's mail and cuts every session
    reset()                                 no mail, no faults, IMAP up. UIDs go on rising, as on any server

`bench.is_dovecot` is false where Dovecot is missing or GATEWAY_TEST_IMAP=pymap is set. pymap has no custom keywords
and no SPECIAL-USE. The marks `needs_dovecot` and `needs_mutt` skip a test without its program; under
GATEWAY_REQUIRE_DOVECOT=1 a missing program is an error instead.
"""

from tests.bench.accounts import AUTHSERV_ID, GATEWAY, HOST, PASSWORD, USERS
from tests.bench.bench import MailBench
from tests.bench.messages import compose, parse
from tests.bench.programs import needs_dovecot, needs_mutt
from tests.bench.smtp import AcceptedMail, SmtpFaults

__all__ = [
    "AUTHSERV_ID",
    "GATEWAY",
    "HOST",
    "PASSWORD",
    "USERS",
    "AcceptedMail",
    "MailBench",
    "SmtpFaults",
    "compose",
    "needs_dovecot",
    "needs_mutt",
    "parse",
]
