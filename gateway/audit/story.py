"""Each event in plain words: a sentence, then any details. Text from outside only ever follows a label of ours."""

from gateway.audit.glossary import NOTICES, READINGS, REFUSALS, REMEDIES, VERDICTS
from gateway.core import states
from gateway.core.checks import Code
from gateway.core.events import Event
from gateway.core.jsontext import Json
from gateway.core.run import Run

# Their detail would only repeat the sentence, or the lines on authentication and on the reading.
_SAID_IN_FULL = (Code.NOT_APPROVER, Code.UNAUTHENTICATED, Code.AUTOMATIC, Code.OWN_MAIL)


def tell(run: Run, event: Event) -> list[str]:
    """The sentence comes first. A detail may be empty."""
    kind, data = event.type, event.data
    try:
        if kind in states.TRANSITIONS:
            return _transition(kind, data)
        if kind in ("reply_accepted", "reply_refused"):
            return _reply(run, data)
        if kind in ("notice", "notice_sent", "notice_deferred", "notice_dropped"):
            return _notice(run, kind, data)
        return _other(run, kind, data)
    except (KeyError, TypeError, AttributeError):  # A later version may shape an event differently.
        return [f"Event {kind}, in a form that this version does not know."]


def _transition(kind: str, data: Json) -> list[str]:
    by, reason, detail = data.get("by"), data.get("reason"), data.get("detail", "")
    match kind:
        case "mailed":
            return ["The request is out: an answer to it came." if "proof" in data else "Waiting for a reply."]
        case "approved":
            return [f"Approved by {', '.join(data['by'])}."]
        case "withdrawn":
            return [f"No longer approved: {by} took back their yes." if by else "No longer approved.", detail]
        case "claimed":
            return ["Started, by a caller on another machine." if data.get("lease") else "Started."]
        case "released":
            return ["Nothing happened, so it may start again.", detail]
        case "rejected":
            return [f"Rejected by {by}."]
        case "changes_requested":
            return [f"Changes requested by {by}."]
        case "cancelled" if reason == "stopped":
            return [f"Stopped by {by} during the hold."]
        case "cancelled":
            return [f"Cancelled by {by or 'gateway'}.", _labelled("Why", detail)]
        case "superseded":
            return [f"Replaced with a revision by {by}."]
        case "done" | "failed" if reason == "resolved":
            return [f"Resolved as {kind} by {by}.", _labelled("Why", detail)]
        case "done" | "failed" if reason == "late_result":
            return [f"A late result came: {kind}.", detail]
        case "unknown":
            return ["It is not known whether the action took effect.", detail]
        case "duplicate":
            return ["Not sent: it would have been a duplicate.", detail]
        case "tampered":
            return ["Called off: something changed after the plan was frozen.", detail]
    return [f"{kind.capitalize()}.", detail]


def _reply(run: Run, data: Json) -> list[str]:
    channel = "" if data["channel"] == "mail" else f" by {data['channel']}"
    subject = f"Reply{channel} from {data['sender'] or 'an unreadable address'}"
    why = READINGS.get(data["reading"], data["reading"])
    verdict = VERDICTS.get(data["verdict"], data["verdict"])
    reading = verdict if why in ("yes", "no") else f"{verdict}: {why}"
    words, proof = _labelled("Words", data["words"]), data["authentication"]
    sender = _labelled("Authentication", proof["detail"]) if data["person"] else ""
    stored = f"Stored as {data['file']}"
    if not (reason := data.get("reason")):
        return [f"{subject} was read as {reading}.", words, sender, stored]
    failed = ", ".join(f"{check} ({code})" for check, code in data["checks"].items() if code != "pass")
    return [
        f"{subject} was ignored: {REFUSALS.get(reason, reason)}.",
        "" if reason in _SAID_IN_FULL else data["detail"],
        sender,
        f"It reads as {reading}.",
        words,
        f"Failed checks: {failed}",
        REMEDIES.get(reason, "") if run.state in states.UNCLAIMED else "",
        stored,
    ]


def _notice(run: Run, kind: str, data: Json) -> list[str]:
    notice = run.notices[data["key"]]
    name = NOTICES.get(notice.kind, notice.kind)
    if kind == "notice":
        return [f"The {name} was written." if data["via"] else f"Nobody needs the {name}."]
    via = f"by {data['via']}"
    if kind == "notice_deferred":
        fate = "may or may not have left" if data["maybe_sent"] else "could not be sent yet"
        return [f"The {name} {fate} {via}, and was put off.", data["detail"]]
    if kind == "notice_dropped":
        return [f"The {name} was not sent {via}, and will not be.", data["detail"]]
    to = f" to {', '.join(data['to'])}" if data.get("to") else ""
    return [
        f"The {name} was sent {via}{to}.",
        "The server never confirmed it." if data.get("unconfirmed") else "",
        *(f"Refused for {address}: {cause}" for address, cause in data.get("refused", {}).items()),
    ]


def _other(run: Run, kind: str, data: Json) -> list[str]:
    match kind:
        case "frozen":
            terms, asked = run.terms, data["asked"]
            origin = f", to {'renew' if terms.renews else 'revise'} run {terms.parent}" if terms.parent else ""
            return [f"Proposed by {asked['by']}{origin}.", _labelled("Why", asked.get("reason"))]
        case "reply_deferred":
            return ["A reply is stored, but could not be judged yet.", data["detail"], f"Stored as {data['file']}"]
        case "bounced":
            return ["A mail bounced.", _labelled("Report", data["detail"])]
        case "dkim_keys":
            return [f"{'The' if data['keys'] else 'No'} DKIM key for {data['file']} was saved."]
        case "succeeded":
            how = f"{data['how'].capitalize()} as run {data['run_id']} by {data['by']}."
            return [how, _labelled("Why", data.get("reason"))]
        case "not_renewed":
            return ["A yes was read too late, and the gateway could not ask again.", data["detail"]]
        case "reserved":
            return [f"About to send the mail to {', '.join(data['recipients'])}.", f"Stored as {data['file']}"]
        case "delivered":
            return [f"The mail server took the mail for {', '.join(data['recipients'])}."]
        case "unsent":
            return ["The mail was not sent.", data["detail"]]
        case "chat_sent":
            doubt = "" if data["message_id"] else "Meta never confirmed it."
            return [f"A WhatsApp message to {data['person']} was handed to Meta.", doubt, f"Stored as {data['file']}"]
        case "chat_failed":
            return [f"WhatsApp could not deliver a message to {data['person']} (error {data['code']})."]
        case "filed" if data.get("detail"):
            return ["The mail could not be filed under Sent.", data["detail"]]
        case "filed":
            return ["The mail is filed under Sent."]
    return [f"Event {kind}, which this version does not know."]


def _labelled(label: str, text: str | None) -> str:
    return f"{label}: {text}" if text else ""
