"""Bounds on everything that comes from outside. They stand well above what people really bring."""

KB = 1024
MB = 1024 * KB

PROPOSAL_BYTES = 2 * MB  # A proposal.
PROPOSAL_DEPTH = 32  # Levels of nesting in a proposal.
SUMMARY_CHARS = 500  # Characters in its summary.
RISKS = 20  # Its risks.
RISK_CHARS = 1000  # Characters in one risk.
KEY_CHARS = 200  # Characters in its `key`.
FILES = 50  # Its files.
FILES_BYTES = 25 * MB  # Its files together. In a mail they are a third larger, which a server may refuse.
GRAPH_MAIL_BYTES = 2800 * KB  # A request, or a plan's mail, through Microsoft Graph. That is about 2 MB of files.
RECIPIENTS = 100  # Recipients of one mail: the most that every server must take.
BODY_CHARS = 500_000  # Characters in its body.
SMTP_CONNECTIONS = 32  # Programs that are connected to `smtp.listen` at once.
CONFIG_BYTES = 1 * MB  # The config file.
SECRET_BYTES = 64 * KB  # A file that holds one secret.
SEARCH_CHARS = 200  # Characters that `list` searches for.
PAYLOAD_COLUMNS = 200  # Columns for payload fields in a CSV. The rarer fields share one more.
CELL_CHARS = 1000  # Characters of one field there.
GROUP = 200  # Entries in a group.
NEEDS = 20  # Groups in one `require`.
RULES = 50  # Rules in one scope.
NAME_CHARS = 320  # Characters in a proposal's `requested_by`.
INCOMING_MAIL_BYTES = 10 * MB  # An incoming mail. Of a larger one the beginning is kept, and it is never a yes.
REFUSED_REPLIES_PER_RUN = 100  # Strangers' and robots' replies that a run keeps. An approver is always heard.
WORDS_CHARS = 8000  # Characters of a person's words that the log keeps.
SCRIPT_OUTPUT_BYTES = 64 * KB  # What is kept of each of a script's output streams: its beginning and its end.
HTTP_ANSWER_BYTES = 256 * KB  # What is read of the answer to an `http` call.
PREVIEW_BYTES = 64 * KB  # What a preview prints, or a text file that `gateway run` shows.
PREVIEW_SECONDS = 120  # Seconds for a preview, unless the scope's `timeout` is shorter.
CHECK_SECONDS = 30  # The same for a check.
BOUND_THINGS = 2000  # Files, variables and the like that one call binds.
BOUND_FILE_BYTES = 1024 * MB  # A file that a command names. The request says that a larger one is not frozen.
SOURCE_BYTES = 4 * MB  # A script or module that is searched for what it imports.
CHANGES_IN_A_ROW = 3  # How often the gateway asks again because something bound has changed.
RESULT_BYTES = 1 * MB  # The result that a caller reports.
RUNNING_ACTIONS = 64  # Actions that one service runs at once.


def in_words(size: int) -> str:
    if size >= MB:
        return f"{size / MB:.1f}".removesuffix(".0") + " MB"
    return f"{round(size / KB)} kB" if size >= KB else f"{size} B"
