"""How a reply was judged, in words, from what the run's log says of it."""

from collections.abc import Iterator

from gateway.core.checks import Code
from gateway.core.jsontext import Json
from gateway.core.settings import Settings
from gateway.core.text import one_line
from gateway.core.verdict import Verdict
from gateway.senders.headers import Headers
from gateway.senders.inside import by_exchange_mark
from gateway.senders.results import Results
from gateway.senders.trust import Unproven
from gateway.setup.findings import Finding, failure, ok, warning

_REMEDIES = {
    Code.NOT_APPROVER: "If that is the approver's other address, list both under [people.NAME] as `emails`.",
    Code.NOT_ADDRESSED: "Reply to the gateway's own address, and do not forward the request.",
    Code.WRONG_TOKEN: "Reply to the request itself, and leave its subject as it is.",
    Code.WRONG_HASH: "Reply to the request itself, and leave its subject as it is.",
}


def explain_reply(settings: Settings, reply: Json, raw: bytes) -> Iterator[Finding]:
    if reply["reading"] == "bounce":
        yield failure("reply", "The request bounced.", "Check the approver's address.")
        return
    sender = reply["sender"] or "nobody"
    if "reason" in reply:
        detail = f"The reply from {sender} was refused ({reply['reason']})."
        if reply["reason"] != Code.UNAUTHENTICATED:  # That has a finding of its own.
            detail += f" {reply['detail']}"
        yield failure("reply", detail, _REMEDIES.get(reply["reason"], ""))
    else:
        yield ok("reply", f"The reply from {sender} was accepted, tied to the request by its {reply['tied_by']}.")
    yield _verdict(reply)
    if reply["person"]:  # Nobody else's mail is authenticated.
        yield _authentication(settings, reply, raw)
    for name, outcome in reply["checks"].items():
        yield ok("check", name) if outcome == "pass" else failure("check", f"{name}: {outcome}")


def _verdict(reply: Json) -> Finding:
    words = f': "{one_line(reply["words"], 200)}"' if reply["words"] else ""
    detail = f"It reads as {reply['verdict']} ({reply['reading']}){words}."
    if reply["verdict"] == Verdict.APPROVE:
        return ok("verdict", detail)
    if reply["verdict"] == Verdict.UNCLEAR:
        remedy = "Answer with a plain yes or the Approve button, or add your words to a `vocabulary` file."
        return failure("verdict", detail, remedy)
    return warning("verdict", detail, "A real request would have ended without running.")


def _authentication(settings: Settings, reply: Json, raw: bytes) -> Finding:
    proof = reply["authentication"]
    if not proof["passed"]:
        return failure("authentication", proof["detail"], _how_to_authenticate(settings, reply["sender"], raw))
    report = warning if proof["method"] == "unchecked" else ok
    return report("authentication", f"Method {proof['method']}. {proof['detail']}")


def _how_to_authenticate(settings: Settings, sender: str, raw: bytes) -> str:
    mailbox, stamp = settings.mailbox, _topmost_results(raw)
    if mailbox.provider == "microsoft" and not mailbox.trust_exchange_internal and _is_internal(raw):
        return (
            "Exchange marked it as a colleague's mail, which is unsigned. Set mailbox.trust_exchange_internal = true."
        )
    if stamp is None:
        if sender == mailbox.address:
            return "This server does not check mail that an account sends to itself. Approve from another mailbox."
        return "Your server stamps no Authentication-Results, so the approver's domain must sign its mail with DKIM."
    found = one_line(", ".join(f"{clause.method}={clause.result}" for clause in stamp.clauses), 200)
    stamped = one_line(stamp.authserv_id, 100)
    seen = f"The topmost Authentication-Results is stamped {f'by {stamped}' if stamped else 'with no id'} ({found})."
    if not any(clause.result == "pass" for clause in stamp.clauses):
        return f"{seen} The approver's domain needs SPF or DKIM for the server that sent this reply."
    if stamped and stamp.authserv_id != (mailbox.authserv_id or "").lower():
        # Anyone can write the header, so the gateway never adopts an id by itself.
        return f'{seen} If that is your own mail server, set authserv_id = "{stamped}" in [mailbox].'
    return f"{seen} What passed must be the domain in From: set up DKIM for that domain."


def _topmost_results(raw: bytes) -> Results | None:
    try:
        return next(map(Results.parse, Headers.parse(raw).all("authentication-results")), None)
    except Unproven:
        return None


def _is_internal(raw: bytes) -> bool:
    try:
        return by_exchange_mark(Headers.parse(raw)).passed
    except Unproven:
        return False
