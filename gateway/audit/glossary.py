"""The log's codes in plain words. A code that is missing here is shown as it is.

`make docs` makes the manual's page of reason codes from these tables, and the comment beside an entry.
"""

from gateway.core.checks import Code

VERDICTS = {
    "approve": "a yes",
    "reject": "a no",
    "changes": "a request for changes",
    "unclear": "unclear",
    "automatic": "automatic mail",
}

READINGS_BY_VERDICT: dict[str, dict[str, str]] = {
    "approve": {
        "yes": "it is a yes and nothing else",  # "approve", "dale", 👍
        "yes_now": "it asks an approved run to start now",
        "yes_known_signature": "the rest is the person's usual signature",
        "button": "a button on the card was pressed",
    },
    "reject": {
        "no": "it refuses",  # "no", "stop", "don't send it", 👎
        "button": "a button on the card was pressed",
    },
    "changes": {
        "changes_button": "the Request changes button was used",
        "edit_request": "it asks for an edit",  # "Make it shorter"
        "correction": "it corrects something",  # "Thursday, not Tuesday"
        "condition": "it sets a condition",  # "Yes, but only if Ana agrees"
        "inline_edit": "it writes into the quoted request",
    },
    "unclear": {
        "command": "it is a command to the gateway",  # "pending"
        "empty": "nothing was typed",
        "only_courtesy": "it is polite, but says neither yes nor no",  # "Thanks!"
        "acknowledgement": "it only says that the mail arrived",  # "ok, received"
        "deferral": "it puts the decision off",  # "wait", "I'll look tomorrow"
        "mixed": "it says both yes and no, or a no with a reservation",
        "sounds_automatic": "it reads like an absence notice",  # An out-of-office reply without the usual headers
        "question": "it asks a question",
        "negation": "it has a negation in it",
        "unknown_words": "it has words that are not known to be a plain yes",
        "unknown_signature": "there is text below it that may be more than a signature",
        "unknown_quote": "it quotes text that the gateway did not send",
        "quote_altered": "the quoted request was altered",  # Lines deleted or picked out, a link changed, a yes inside
        "hidden_text": "part of it is hidden or struck out",
        "parts_disagree": "its text and HTML versions disagree",
        "forward": "it is a forward",
        "attachment": "it has an attachment, which may be what was meant",
        "only_copied": "the gateway was only in Cc",
        "unreadable": "it could not be decoded",  # Encrypted, opaque S/MIME, or broken
        "too_large": "it is too large to read whole",
        "too_long": "it is too long to read whole",
        "too_deep": "its parts are nested too deeply",
        "too_many_parts": "it has too many parts",
        "changes_to_come": "the changes button was pressed, and the words are still to come",
        "unknown_button": "the button is not one of this run's",
        "other_reaction": "of the reactions, only a thumbs-up approves",
        "reaction_removed": "a reaction was taken back",
        "not_text": "it is not the person's own text",  # A voice note or a forward, in a chat
        "unheard": "the chat was not heard for a while, so a stop may have been lost",
        "not_acted_on": "the assistant could not act on it, so it may have been a stop",
        "which_card": "it does not say which card it answers",
        "not_named": "it names no number of the digest",
        "which_item": "it does not say which number of the digest it means",
        "no_such_item": "it names a number that the digest lacks",
        "several_tokens": "its subject names several requests",
    },
    "automatic": {
        "auto_reply": "an out-of-office or other automatic reply",
        "bounce": "a report that a mail was not delivered",
        "delivery_delay": "a report that a mail is delayed",
        "delivery_receipt": "a report that a mail was delivered",
        "read_receipt": "a read receipt",
    },
}
READINGS = {code: words for readings in READINGS_BY_VERDICT.values() for code, words in readings.items()}

REFUSALS: dict[str, str] = {
    Code.AUTOMATIC: "no person wrote it",
    Code.OWN_MAIL: "it is the gateway's own mail",
    Code.WRONG_TOKEN: "it does not carry this run's token",
    Code.WRONG_HASH: "it does not name this run's plan",
    Code.NOT_NAMED: "it does not say which number of the digest it approves",
    Code.NOT_SHOWN: "the digest or card did not show this plan whole",
    Code.LIST_CLOSED: "an export has closed that digest",
    Code.NOT_ADDRESSED: "it was not addressed to the gateway",
    Code.FILED_AWAY: "it was found outside the usual folders",
    Code.NOT_APPROVER: "the sender is not an approver",
    Code.SELF_APPROVAL: "the sender asked for this, and cannot approve it",
    Code.UNAUTHENTICATED: "the sender could not be authenticated",
    Code.REPLAYED: "it is a copy of an earlier reply",
    Code.ALREADY_DECIDED: "the run was already decided",
    Code.OVERTAKEN: "the same person wrote again after it",
    Code.SCOPE_REMOVED: "the scope was removed from the config",
    Code.EXECUTOR_CHANGED: "the executor had changed",
    Code.EXPIRED: "the request had expired",
    Code.PLAN_CHANGED: "the plan had been altered",
    Code.FILE_CHANGED: "a file had been altered",
}

# `show` gives these only while the run is open.
REMEDIES: dict[str, str] = {
    Code.WRONG_TOKEN: "Reply to the request itself, and leave its subject as it is.",
    Code.WRONG_HASH: "Reply to the request itself, and leave its subject as it is.",
    Code.NOT_ADDRESSED: "Reply with the gateway's address in To.",
    Code.NOT_APPROVER: "Reply from an address that the scope listed when the plan was frozen, and still lists.",
    Code.UNAUTHENTICATED: "Reply through the address's own provider. If that fails too, run `gateway doctor`.",
    Code.FILED_AWAY: "Approve again. If a rule files replies in a folder, name it in mailbox.folders.",
    Code.REPLAYED: "Write a new reply.",
    Code.OVERTAKEN: "To go ahead, approve once more.",
    Code.NOT_NAMED: 'Name the numbers, as in "approve 1 and 3".',
    Code.NOT_SHOWN: "Answer that run's own request mail.",
    Code.LIST_CLOSED: "Answer that run's own request mail, or ask for a new digest.",
    Code.SELF_APPROVAL: "Wait for another approver.",
    Code.SCOPE_REMOVED: "Put the scope back, then `gateway renew` the run.",
    Code.EXECUTOR_CHANGED: "Answer the new request. If none came, `gateway renew` the run.",
    Code.EXPIRED: "`gateway renew` the run.",
    Code.PLAN_CHANGED: "Find out who made the change, then propose it again.",
    Code.FILE_CHANGED: "Find out who made the change, then propose it again.",
}

# Why a run ended or stepped back, where that is no refusal's code.
CAUSES = {
    "withdrawn": "its proposer or an operator withdrew it",  # `gateway renew` asks again.
    "bound_changed": "code, a file, a setting or the preview had changed",  # Answer the new request, or renew it.
    "refused_at_start": "the check or the preview did not pass at the start",  # Once it would, `gateway renew`.
    "stopped": "someone who was asked stopped it before it started",  # Read their `words`.
    "undeliverable": "the mail server refused the request for good",  # Mend what `detail` names, and propose again.
    "policy_changed": "those who were asked can no longer approve it",  # Follow its `successor`, or renew it.
    "held": "a message that was written elsewhere holds it",  # Its writer lets it go on, or it is approved anew.
    "recount": "the config changed, and too few of its approvals still count",  # Wait for the missing approvers.
    "paused": "it was approved, and expired during a pause",  # `gateway renew` asks again.
    "worker_lost": "its worker vanished without a result",  # Check what took effect, then `gateway resolve`.
    "resolved": "a person said how an unknown run had ended",
    "late_result": "its worker reported late, or that of the run that it renews did",  # Check what took effect.
    "restored": "its folder was put back from a backup",  # Check that it did not run before you renew it.
    "already_ran": "another run with its key, or another version of it, had run",  # Its `detail` names that run.
    "new_machine": "its yes is older than the runs folder's arrival here",  # Check, and then say yes again.
}

WISHES = {
    "renew": "ask again",
    "done": "record that it took effect",
    "failed": "record that it did not take effect",
    "duplicate": "ask again with allow_duplicate",
    "now": "ask again, without the wait",
    "edit": "change some words and ask again",
}
