"""How a reply was judged, in words, from what the run's log says of it."""

from collections.abc import Callable, Iterator
from functools import partial

from gateway.core.checks import Code
from gateway.core.events import Judged
from gateway.core.findings import Finding, failure, ok, warning
from gateway.core.headers import Headers
from gateway.core.settings import Settings
from gateway.core.settings.mailbox import MailboxSettings
from gateway.core.text import one_line
from gateway.core.verdict import Authentication, Verdict
from gateway.mail.auth.author import unambiguous_headers
from gateway.mail.auth.inside import by_exchange_mark
from gateway.mail.auth.receiver import by_receiver
from gateway.mail.auth.results import Results
from gateway.mail.auth.trust import Trust, Unproven

_REMEDIES: dict[str, str] = {
    Code.NOT_APPROVER: "If that is the approver's other address, list both under [people.NAME] as `emails`.",
    Code.NOT_ADDRESSED: "Reply to the gateway's own address, and do not forward the request.",
    Code.WRONG_TOKEN: "Reply to the request itself, and leave its subject as it is.",
    Code.WRONG_HASH: "Reply to the request itself, and leave its subject as it is.",
}


def explain_reply(settings: Settings, reply: Judged, raw: bytes) -> Iterator[Finding]:
    if reply.reading == "bounce":
        yield failure("reply", "The request bounced.", "Check the approver's address.")
        return
    sender = reply.sender or "nobody"
    if reply.reason:
        detail = f"The reply from {sender} was refused ({reply.reason})."
        if reply.reason != Code.UNAUTHENTICATED:  # That has a finding of its own.
            detail += f" {reply.detail}"
        yield failure("reply", detail, _REMEDIES.get(reply.reason, ""))
    else:
        yield ok("reply", f"The reply from {sender} was accepted, tied to the request by its {reply.tied_by}.")
    yield _verdict(reply)
    if reply.person:  # Nobody else's mail is authenticated.
        yield _authentication(settings, reply, raw)
    for name, outcome in reply.checks.items():
        yield ok("check", name) if outcome == "pass" else failure("check", f"{name}: {outcome}")


def _verdict(reply: Judged) -> Finding:
    words = f': "{one_line(reply.words, 200)}"' if reply.words else ""
    detail = f"It reads as {reply.verdict} ({reply.reading}){words}."
    if reply.verdict == Verdict.APPROVE:
        return ok("verdict", detail)
    if reply.verdict == Verdict.UNCLEAR:
        remedy = "Answer with a plain yes or the Approve button, or add your words to a `vocabulary` file."
        return failure("verdict", detail, remedy)
    return warning("verdict", detail, "A real request would have ended without running.")


def _authentication(settings: Settings, reply: Judged, raw: bytes) -> Finding:
    proof = reply.authentication
    if proof["passed"]:
        report = warning if proof["method"] == "unchecked" else ok
        return report("authentication", f"Method {proof['method']}. {proof['detail']}")
    try:
        remedy = _remedy(settings.mailbox, reply, unambiguous_headers(raw, reply.sender, reply.tied_by))
    except Unproven:
        remedy = "No setting mends malformed headers. Reply from another mail app."
    return failure("authentication", proof["detail"], remedy)


def _remedy(mailbox: MailboxSettings, reply: Judged, headers: Headers) -> str:
    """Advice on a reply that was not authenticated. A setting is suggested only if this reply would pass with it."""
    if mailbox.provider == "microsoft" and _holds(by_exchange_mark, headers):
        return "Exchange marked it as a colleague's mail, which is unsigned. Set trust_exchange_internal in [mailbox]."
    stamp = next(map(Results.parse, headers.all("authentication-results")), None)
    if stamp is None:
        if reply.sender in mailbox.addresses:
            return "This server does not check mail that an account sends to itself. Approve from another mailbox."
        return "Your server stamps no Authentication-Results, so the approver's domain must sign its mail with DKIM."

    found = one_line(", ".join(f"{clause.method}={clause.result}" for clause in stamp.clauses), 200)
    name = one_line(stamp.authserv_id, 100)
    seen = f"The topmost Authentication-Results is stamped {f'by {name}' if name else 'with no id'} ({found})."
    trust = Trust(authserv_id=stamp.authserv_id) if name else Trust(provider="microsoft")
    if not _holds(partial(by_receiver, sender=reply.sender, trust=trust, tied_by=reply.tied_by), headers):
        return f"{seen} That does not prove the domain in From: it needs SPF or DKIM for the server that it sends by."
    # Anyone can write the header, so the gateway never adopts an id by itself.
    setting = f'authserv_id = "{name}"' if name else 'provider = "microsoft"'
    return f"{seen} If your own mail server wrote that, set {setting} in [mailbox]."


def _holds(prove: Callable[[Headers], Authentication], headers: Headers) -> bool:
    try:
        return prove(headers).passed
    except Unproven:
        return False
