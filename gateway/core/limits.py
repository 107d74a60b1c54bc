"""Bounds on everything that comes from outside. They stand well above what people really bring."""

KB = 1024
MB = 1024 * KB

PROPOSAL_BYTES = 2 * MB
PROPOSAL_DEPTH = 32
SUMMARY_CHARS = 500
RISKS = 20
RISK_CHARS = 1000
KEY_CHARS = 200
FILES = 50
FILES_BYTES = 25 * MB
CONFIG_BYTES = 1 * MB
GROUP = 200  # People.
NEEDS = 20  # Groups in one `require`.
RULES = 50  # In one scope.
NAME_CHARS = 320
INCOMING_MAIL_BYTES = 10 * MB
REFUSED_REPLIES_PER_RUN = 100
WORDS_CHARS = 8000
SCRIPT_OUTPUT_BYTES = 64 * KB
RESULT_BYTES = 1 * MB
RUNNING_ACTIONS = 64


def in_words(size: int) -> str:
    if size >= MB:
        return f"{size / MB:.1f}".removesuffix(".0") + " MB"
    return f"{round(size / KB)} kB" if size >= KB else f"{size} B"
