"""The log's codes in plain words. A code that is missing here is shown as it is."""

from gateway.core.checks import Code

VERDICTS = {
    "approve": "a yes",
    "reject": "a no",
    "changes": "a request for changes",
    "unclear": "unclear",
    "automatic": "automatic mail",
}

READINGS = {
    "yes_known_signature": "the rest is the person's usual signature",
    "changes_button": "the Request changes button was used",
    "edit_request": "it asks for an edit",
    "correction": "it corrects something",
    "condition": "it sets a condition",
    "inline_edit": "it writes into the quoted request",
    "empty": "nothing was typed",
    "only_courtesy": "it is polite, but says neither yes nor no",
    "acknowledgement": "it only says that the mail arrived",
    "deferral": "it puts the decision off",
    "mixed": "it says both yes and no, or a no with a reservation",
    "question": "it asks a question",
    "negation": "it has a negation in it",
    "unknown_words": "it has words that are not known to be a plain yes",
    "unknown_signature": "there is text below it that may be more than a signature",
    "unknown_quote": "it quotes text that the gateway did not send",
    "quote_altered": "the quoted request was altered",
    "hidden_text": "part of it is hidden or struck out",
    "parts_disagree": "its text and HTML versions disagree",
    "forward": "it is a forward",
    "attachment": "it has an attachment, which may be what was meant",
    "only_copied": "the gateway was only in Cc",
    "unreadable": "it could not be decoded",
    "too_large": "it is too large to read whole",
    "too_long": "it is too long to read whole",
    "too_deep": "its parts are nested too deeply",
    "too_many_parts": "it has too many parts",
    "button": "a button on the card was pressed",
    "changes_to_come": "the changes button was pressed, and the words are still to come",
    "unknown_button": "the button is not one of this run's",
    "other_reaction": "of the reactions, only a thumbs-up approves",
    "reaction_removed": "a reaction was taken back",
    "not_text": "it is not the person's own text",
    "which_card": "it does not say which card it answers",
    "auto_reply": "an out-of-office or other automatic reply",
    "bounce": "a report that a mail was not delivered",
    "delivery_delay": "a report that a mail is delayed",
    "delivery_receipt": "a report that a mail was delivered",
    "read_receipt": "a read receipt",
}

REFUSALS: dict[str, str] = {
    Code.AUTOMATIC: "no person wrote it",
    Code.OWN_MAIL: "it is the gateway's own mail",
    Code.WRONG_TOKEN: "it does not carry this run's token",
    Code.WRONG_HASH: "it does not name this run's plan",
    Code.NOT_ADDRESSED: "it was not addressed to the gateway",
    Code.NOT_APPROVER: "the sender is not an approver",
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

# For as long as the run is open.
REMEDIES: dict[str, str] = {
    Code.WRONG_TOKEN: "Reply to the request itself, and leave its subject as it is.",
    Code.WRONG_HASH: "Reply to the request itself, and leave its subject as it is.",
    Code.NOT_ADDRESSED: "Reply with the gateway's address in To.",
    Code.NOT_APPROVER: "Reply from an address that the scope listed when the plan was frozen, and still lists.",
    Code.UNAUTHENTICATED: "Reply through the address's own provider. If that fails too, run `gateway doctor`.",
    Code.REPLAYED: "Write a new reply.",
    Code.OVERTAKEN: "To go ahead, approve once more.",
}

NOTICES = {
    "request": "request",
    "receipt": "receipt",
    "reminder": "reminder",
    "escalation": "request to further approvers",
    "help": "help on how to answer",
    "progress": "note on who is still missing",
    "hold": "note on the hold",
    "withdrawn": "note that a yes no longer stands",
    "unauthenticated": "warning about an unauthenticated reply",
    "late": "answer to a late reply",
    "bounce": "news of the bounce",
    "card": "card, as a template,",
    "prompt": "question what should change",
    "which": "question which card was meant",
}
