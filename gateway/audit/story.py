"""Each event in plain words: a sentence, then any details. Text from outside only ever follows a label of ours."""

from gateway.audit.glossary import CAUSES, READINGS, REFUSALS, REMEDIES, VERDICTS, WISHES
from gateway.core import events, states
from gateway.core.checks import Code
from gateway.core.events import Event
from gateway.core.notice_kinds import kind_of
from gateway.core.run import MAIL, Run

# Their detail would only repeat the sentence, or the lines on authentication and on the reading.
_SAID_IN_FULL = (Code.NOT_APPROVER, Code.SELF_APPROVAL, Code.UNAUTHENTICATED, Code.AUTOMATIC, Code.OWN_MAIL)


def tell(run: Run, event: Event) -> list[str]:
    """An event in plain words: a sentence, and then details, any of which may be empty."""
    try:
        match event:
            case events.Explained():
                return _explained(run, event)
            case events.Judged():
                return _reply(run, event)
            case events.NoticeEvent():
                return _notice(run, event)
        return _other(run, event)
    except (KeyError, TypeError, AttributeError, ValueError):  # A later version may shape an event differently.
        return [f"Event {event.type}, in a form that this version does not know."]


def _explained(run: Run, event: events.Explained) -> list[str]:
    kind, by, reason, detail = event.type, event.by, event.reason, event.detail
    match kind:
        case "withdrawn":
            return [f"No longer approved: {by} wrote, and it was not a yes." if by else "No longer approved.", detail]
        case "released":
            return ["Nothing happened, so it may start again.", detail]
        case "rejected":
            return [f"Rejected by {by}."]
        case "changes_requested":
            return [f"Changes requested by {by}."]
        case "cancelled" if reason == "stopped":
            wait = "before it started" if run.terms.not_before else "during the hold"
            return [f"Stopped by {by}.", detail] if detail else [f"Stopped by {by} {wait}."]
        case "cancelled":
            return [f"Cancelled by {by or 'gateway'}.", _labelled("Why", detail or CAUSES.get(reason or ""))]
        case "superseded":
            return [f"Replaced with a revision by {by}."]
        case "done" | "failed" if reason == "resolved":
            return [f"Resolved as {kind} by {by}.", _labelled("Why", detail)]
        case "done" | "failed" if reason == "late_result":
            return [f"A late result came: {kind}.", detail]
        case "unknown" | "may_have_run":
            return ["It is not known whether the action took effect.", detail]
        case "duplicate":
            return ["Not sent: it would have been a duplicate.", detail]
        case "tampered":
            return ["Called off: something changed after the plan was frozen.", detail]
    return [f"{kind.capitalize()}.", detail]


def _reply(run: Run, reply: events.Judged) -> list[str]:
    channel = "" if reply.channel == MAIL else f" by {reply.channel}"
    subject = f"Reply{channel} from {reply.sender or 'an unreadable address'}"
    why = READINGS.get(reply.reading, reply.reading)
    verdict = VERDICTS.get(reply.verdict, reply.verdict)
    reading = verdict if reply.reading in ("yes", "no") else f"{verdict}: {why}"
    words = _labelled("Words", reply.words)
    sender = _labelled("Authentication", reply.authentication["detail"]) if reply.person else ""
    stored = f"Stored as {reply.file}"
    if not (reason := reply.reason):
        return [f"{subject} was read as {reading}.", words, sender, stored]
    fate = "counted only as doubt" if reply in run.doubts else "was ignored"
    failed = ", ".join(f"{check} ({code})" for check, code in reply.checks.items() if code != "pass")
    return [
        f"{subject} {fate}: {REFUSALS.get(reason, reason)}.",
        "" if reason in _SAID_IN_FULL else reply.detail,
        sender,
        f"It reads as {reading}.",
        words,
        f"Failed checks: {failed}",
        REMEDIES.get(reason, "") if run.state in states.UNCLAIMED else "",
        stored,
    ]


def _notice(run: Run, event: events.NoticeEvent) -> list[str]:
    kind = run.notices[event.key].kind
    name = kind_of(kind).title
    match event:
        case events.NoticeSent() if kind == "mark":
            return [f"The cards on {event.via} are up to date."]
        case events.NoticeDeferred():
            fate = "may or may not have left" if event.maybe_sent else "could not be sent yet"
            return [f"The {name} {fate} by {event.via}, and was put off.", event.detail]
        case events.NoticeDropped():
            return [f"The {name} was not sent by {event.via}, and will not be.", event.detail]
        case events.NoticeSent():
            to = f" to {', '.join(event.to)}" if event.to else ""
            return [
                f"The {name} was sent by {event.via}{to}.",
                "The server never confirmed it." if event.unconfirmed else "",
                *(f"Refused for {address}: {cause}" for address, cause in event.refused.items()),
            ]
        case events.NoticeWritten() if event.heads and not event.via:
            return [f"The {name} was written, and leaves with another run's mail."]
        case events.NoticeWritten() if not event.via:
            return [f"Nobody needs the {name}."]
    return [f"The {name} was written."]


def _other(run: Run, event: Event) -> list[str]:
    match event:
        case events.Frozen(asked=asked):
            terms = run.terms
            origin = f", to {'renew' if terms.renews else 'revise'} run {terms.parent}" if terms.parent else ""
            return [f"Proposed by {asked['by']}{origin}.", _labelled("Why", asked.get("reason"))]
        case events.Mailed():
            return ["The request is out: an answer to it came." if event.proof else "Waiting for a reply."]
        case events.Approved():
            stood_in = (f"{one} stood in for {', '.join(away)}." for one, away in event.stood_in.items())
            return [f"Approved by {', '.join(event.by)}.", *stood_in]
        case events.Recounted():
            fate = "can no longer" if event.stranded else "can"
            void = _labelled("No longer counted", ", ".join(event.void))
            return [f"The config changed. Those who were asked {fate} approve it.", void]
        case events.Held():
            where = f"about run {event.about}" if event.about else "elsewhere"
            return [f"Held: {event.person} wrote {where}, and it may be a stop.", f"Message: {event.message}"]
        case events.LetGo():
            return [f"{event.person} has let it go on.", f"Message: {event.by_message}"]
        case events.Paused():
            return [f"It waits, since {event.by} has paused the gateway.", _labelled("Why", event.reason)]
        case events.Claimed():
            return ["Started, by a caller on another machine." if event.lease else "Started."]
        case events.ReplyDeferred():
            return ["A reply is stored, but could not be judged yet.", event.detail, f"Stored as {event.file}"]
        case events.Bounced():
            return ["A mail bounced.", _labelled("Report", event.detail)]
        case events.Additions():
            unknown, ignored = (" / ".join(text for _, text in lines) for lines in (event.unknown, event.ignored))
            said = [_labelled("Not known", unknown), _labelled("Ignored, as confirmed earlier", ignored)]
            return [f"{event.file} has lines that a mail system may have added.", *said]
        case events.Listed():
            number = 1 + [item[0] for item in event.items].index(run.id)
            return [f"Listed as number {number} of {len(event.items)} in a digest for {event.person}."]
        case events.ListClosed():
            return ["A digest that lists it can no longer approve it: an export holds that digest's token."]
        case events.Chosen():
            approved, rejected = (", ".join(map(str, numbers)) for numbers in (event.approve, event.reject))
            return [f"{event.file} answers a digest.", _labelled("Approves", approved), _labelled("Rejects", rejected)]
        case events.Wished():
            edits = (_labelled("Edit", f"{old} -> {new}") for old, new in event.edits)
            return [f"{event.person} asks the gateway to {WISHES.get(event.wish, event.wish)}.", *edits]
        case events.NotGranted():
            return [f"The gateway could not do what {event.file} asks.", event.detail]
        case events.DkimKeys():
            return [f"{'The' if event.keys else 'No'} DKIM key for {event.file} was saved."]
        case events.Succeeded():
            return [f"{event.how.capitalize()} as run {event.run_id} by {event.by}.", _labelled("Why", event.reason)]
        case events.LateResult():
            return [f"After it was settled, it was reported {event.state}.", event.detail]
        case events.OtherStarted(run_id=other):
            return [f"The same action was started as run {other}." if other else "That other run took no effect."]
        case events.RolledBack():
            return [f"The folder was found to be an earlier copy: it lacks {len(event.heads)} recorded step(s)."]
        case events.NotRenewed():
            return ["The gateway could not ask again.", event.detail]
        case events.Reserved():
            return [f"About to send the mail to {', '.join(event.recipients)}.", f"Stored as {event.file}"]
        case events.Delivered():
            return [f"The mail server took the mail for {', '.join(event.recipients)}."]
        case events.Unsent():
            return ["The mail was not sent.", event.detail]
        case events.ChatSent():
            doubt = "" if event.message_id else "The provider never confirmed it."
            return [
                f"A chat message to {event.person} went to {event.channel}.",
                doubt,
                f"Stored as {event.file}",
            ]
        case events.ChatMarked():
            return [f"The card of {event.person} on {event.channel} now shows: {event.status}."]
        case events.ChatFailed():
            return [f"The chat could not deliver a message to {event.person} (error {event.code})."]
        case events.Filed() if event.detail:
            return ["The mail could not be filed under Sent.", event.detail]
        case events.Filed():
            return ["The mail is filed under Sent."]
    return [f"Event {event.type}, which this version does not know."]


def _labelled(label: str, text: str | None) -> str:
    return f"{label}: {text}" if text else ""
