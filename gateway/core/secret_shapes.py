"""Guessing at secrets in a text, by the name before them or by their shape.

The text may be an agent's, and what is guessed is hidden from the approver. So a guess is one word with no shell
syntax in it, and never a program, a file, a host, a recipient or an amount, whatever it is called.
"""

import re
from collections.abc import Collection, Iterator
from enum import IntEnum
from functools import lru_cache

Span = tuple[int, int]


class Hint(IntEnum):
    """How strongly a name says that its value is a secret."""

    NONE = 0
    KEY = 1  # "key" also names objects in a store, so the value must look random.
    TOKEN = 2  # "token" also names a currency, so the value must be long, and no plain word.
    PASSWORD = 3
    PIN = 4  # The value may be a plain number.


_NAMES = {
    Hint.NONE: r"(page|next|continuation|idempotency|public|primary|foreign|sort|partition|object|cache"
    r"|(?<![a-z])(to|pix)|recipient|receiver|payee|beneficiary|destination)_?(token|key)|palabras?_clave",
    Hint.PIN: r"(?<![a-z])(pin|cvv|cvc|otp)",
    Hint.PASSWORD: r"(pass(word|wd|phrase)|contrase[nñ]a|secret)(_(confirm(ation)?|repeat|again|value|string))?"
    r"|(?<![a-z])(db)?(pass|pwd?)"
    r"|(api|access|secret|private|signing|encryption|license|auth|master)_?key",
    Hint.TOKEN: r"token|credential|authorization|cookie|bearer|(?<![a-z])(auth|clave)",
    Hint.KEY: r"(?<![a-z])(key|sig|signature|session(_?id)?|login|dsn|webhook)",
}
_SECRET_NAME = re.compile(
    r"secret|token|passw|passphrase|credential|authorization|cookie|bearer|(?<![a-z])(auth|pwd?|pass|pin|dsn)(?![a-z])"
    r"|(?<![a-z])keys?(?![a-z])|(api|access|private)key|webhook",
    re.IGNORECASE,
)
_SECRET_SYLLABLE = re.compile(r"key|pass|auth", re.IGNORECASE)
_CHAR = r"[\w.:+/@%~^#!-]"
_WORD = rf"{_CHAR}{{1,4096}}+={{0,2}}"
_SCHEME = r"(?:(?:Bearer|Basic|Token|Bot) )?"
# A name and what joins it to its value. `NAME= word` is not among them: a shell runs that word.
_LEAD = (
    r"(?<![\w-])(?=[\w-]{0,60}?"
    r"(?i:pass|pw|contrase|clave|secret|token|key|auth|cred|cookie|bearer|sig|session|pin|cv[vc]|otp))"
    r"(?P<name>[\w-]{2,80}+)(?P<joint>\\?[\"']?(?:=|[ \t]{1,20}=[ \t]{1,20}|[ \t]?:[ \t]{0,20})| [ie]s:? | |>)"
    rf"(?P<quote>\\?[\"']|){_SCHEME}(?:(?<=ookie: )[\w-]{{1,60}}=)?"
)
_NAMED = re.compile(rf"(?={_LEAD}(?P<value>{_WORD}))")
_SAME_COMMAND = r"\b[^\n;|&]{0,300}? "
_PLACED = re.compile(  # Passwords that are known by where they stand.
    r"://[\w.%+@-]{0,200}:([\w.:+@%~^!=,-]{1,4096})@"
    rf"|curl{_SAME_COMMAND}(?:-u|--user)[ =]?[\"']?[\w.@-]{{0,200}}:({_WORD})"
    rf"|(?:mysql\w{{0,9}}|mariadb){_SAME_COMMAND}-p[\"']?({_WORD})"
    rf"|(?:sshpass|(?:docker|podman) login{_SAME_COMMAND}?) -p [\"']?({_WORD})"
    rf"|redis-cli{_SAME_COMMAND}-a [\"']?({_WORD})"
    rf"|(?i:identified by|with password) '({_WORD})'"
)
TOKEN_START = re.compile(
    r"(?:sk|rk|whsec|gh[opsur]|github_pat|glpat|xox[a-z]|xapp|npm|pypi|hf|shp(?:at|ss)|dop_v1|GOCSPX|gwk)[-_]"
    r"|AKIA|ASIA|AIza|EAA|\d{8,10}:AA"
)
_SHAPED = re.compile(
    rf"(?:(?<![\w./~-])|(?<=://))((?:{TOKEN_START.pattern})"
    r"[\w-]{14,4096}+|(?:eyJ|SG\.|ya29\.)[\w.-]{30,8192}+)(?!/)"
    r"|(?:hooks\.slack\.com/services/\w+/\w+/|discord\.com/api/webhooks/\d+/|api\.telegram\.org/bot)([\w:-]{16,200})"
)
_PRIVATE_KEY = re.compile(
    r"PRIVATE KEY-----((?>(?:(?>(?:\s|\\n){1,40})[A-Za-z0-9+/=]{4,76}+)+))(?:\s|\\n){1,40}-----END"
)
_RANDOM = re.compile(r"[A-Za-z]\d{1,9}[A-Za-z]{1,9}\d|[a-z][A-Z]{1,9}\d|\d[a-z]{0,9}[A-Z]|[A-Z][a-z]{0,9}\d{1,9}[a-z]")
_TELLING = re.compile(
    r"[+-]?[\d.,:]+|[A-Z]{3}[\d.]+|[\d.]+[A-Z]{3}"  # An amount, a phone number or an IP address.
    r"|.*@[\w-]+(\.[\w-]+)*\.[A-Za-z]{2,}(:.*)?|[A-Z]{2}\d\d[A-Z\d]{11,30}|0x[\da-fA-F]{40}"  # A recipient.
    r"|(~|\.\.?|/[a-z]*)(/.*)?|\w+://.*|[a-z\d_/-]+(\.[a-z\d_-]+)*\.[a-z]{2,4}(:\d+)?|--?[a-z-]+"  # A place; an option.
    r"|(?i:true|false|null|none|yes|no|bearer|basic|token|bot)"
)
_DECIDES = re.compile(
    r"(?i)(.*_)?(to|b?cc|recipients?|payee|beneficiary|destination|address|account|amount|path|file|host|target)(_?id)?"
)
_SPOKEN = re.compile(r"(?i).*(password|passphrase|contrase[nñ]a|clave|(api|access)[_-]?key)")  # Before " " or " is ".
_MANAGES = re.compile(r"(?i)delete|destroy|remove|revoke|rotate|purge|disable")
_VAULTS = "secrets in a vault"  # In use, as a variable is, where a text may name the secret that it deletes.
_IN_A_VAULT = re.compile(r"-*[Ss]ecrets? [a-z]+([/_-]([a-z]+|v?\d{1,2}))*")
_RUNS = re.compile(r"(?i)(.*_)?(command|cmd|script|program|argv|shell)")
_RUNNERS = r"sudo|doas|env|exec|eval|xargs|nohup|time|timeout|nice|command|source|then|do|else|(ba|z|da)?sh|python3?"
# The start of a statement up to its program, or up to any operand of a program that takes files and no secrets.
_BEFORE_PROGRAM = re.compile(rf"\s*(?>(\w+=\S*\s+)*)(?>(({_RUNNERS})\s+(?>((-\S*|\d\w*|\w+=\S*)\s+)*))*)[\"']?")
_BEFORE_FILE = re.compile(r"(^|[\s\"'/])(rm|rmdir|mv|cp|ln|dd|shred|truncate|chmod|chown|kill|pkill|tee)\s")
_DECODES = re.compile(r"base64\s+(-d|-D|--decode)|b64decode|xxd\s+-r")
_VARIABLE = re.compile(r"(?:\$\{?|printenv )(\w+)")
_HANDED_ON = re.compile(rf"(?:{_LEAD}|:)\$\{{?\w+")


@lru_cache(maxsize=4096)
def hint_of(name: str) -> Hint:
    """What a name says of its value. Its end counts: `token_amount` and `password_file` name no secret."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[ .-]", "_", name[-80:]).lower()
    return next((hint for hint, ends in _NAMES.items() if re.search(rf"(?:{ends})s?_?\d*$", words)), Hint.NONE)


def is_secret_name(name: str, *, eagerly: bool = False) -> bool:
    """Whether any part of a name suggests a secret. This is wider than `hint_of`, so it is not for an agent's text.

    `eagerly` also takes DBPASS, and AUTHOR: only for a script's output.
    """
    return bool(_SECRET_NAME.search(name) or (eagerly and _SECRET_SYLLABLE.search(name)))


def looks_random(text: str) -> bool:
    return len(text) >= 8 and bool(_RANDOM.search(text))


def is_telling(word: str) -> bool:
    """Whether a word could be an amount, a recipient, a host, a file or an option."""
    return len(word) <= 500 and bool(_TELLING.fullmatch(word))


def decides(name: str) -> bool:
    """Whether a name says that its value is a recipient, an amount or a place."""
    return bool(_DECIDES.fullmatch(name[-80:]))


def is_secret(word: str, name: str, in_use: Collection[str] = ()) -> bool:
    """Whether a whole value is a secret, given what it is called and what its text puts to use."""
    if not (hint := hint_of(name)) or not re.fullmatch(_WORD, word):
        return False
    if name in in_use or word == name or (_VAULTS in in_use and _IN_A_VAULT.fullmatch(f"{name} {word}")):
        return False
    if word.isdecimal():
        return hint >= Hint.PASSWORD
    if is_telling(word) or hint >= Hint.PASSWORD:
        return not is_telling(word)
    if hint is Hint.TOKEN:
        return len(word) >= (16 if word.isalpha() else 6)
    return len(word) >= 16 and looks_random(word) and not re.search(r"[/:]|^[\da-f]{8}-", word)


def variables_put_to_use(text: str) -> set[str]:
    """The shell variables that a text expands, unless it only hands its secrets on as secrets.

    In `TOKEN=reboot; $TOKEN` the value is the command.
    """
    expands = _VARIABLE.search(text) and any(map(hint_of, _VARIABLE.findall(_HANDED_ON.sub("", text))))
    return {*(_VARIABLE.findall(text) if expands else ()), *[_VAULTS] * bool(_MANAGES.search(text))}


def is_operand(before: str, *, is_command: bool) -> bool:
    """Whether a shell would take the word that follows `before` as a program, or as a file to act on."""
    *earlier, statement = re.split(r"[;&|(`]|-c [\"']", before[-300:].rpartition("\n")[2])
    is_shell = is_command or bool(earlier) or bool(re.match(rf"\s*({_RUNNERS})\s", statement))
    if not re.fullmatch(r"(.*\s)?[\"']?", statement):
        return False
    return bool(_BEFORE_FILE.search(statement) or (is_shell and _BEFORE_PROGRAM.fullmatch(statement)))


def guesses(text: str, name: str, in_use: Collection[str], *, by_name: bool) -> Iterator[Span]:
    """Where a text seems to hold secrets. `name` is what the text itself is called, such as its key in an object."""
    if by_name and is_secret(text, name, in_use):
        yield 0, len(text)
        return
    is_command = bool(_RUNS.fullmatch(name[-80:]))
    for start, end in (*_by_form(text, name), *(_by_name(text, in_use) if by_name else ())):
        if not is_operand(text[max(0, start - 300) : start], is_command=is_command):
            yield start, end
    for key in _PRIVATE_KEY.finditer(text):
        for line in re.finditer(r"(?:\\n)?([A-Za-z0-9+/=]+)", key[1]):
            if looks_random(line[1]) and not is_telling(line[1]):
                yield key.start(1) + line.start(1), key.start(1) + line.end(1)


def _by_form(text: str, name: str) -> Iterator[Span]:
    for found in _PLACED.finditer(text):
        if found[1] or is_secret(found[found.lastindex or 0], "password"):
            yield found.span(found.lastindex or 0)
    if _DECODES.search(text):  # What looks like a token may be a program.
        return
    for found in _SHAPED.finditer(text):
        start, end = found.span(found.lastindex or 0)
        is_address = text[end : end + 1] == "@" and text[max(0, start - 3) : start] != "://"
        is_target = found[0] == text and decides(name)
        is_made_up = re.search(r"[^\W_]{10}", word := text[start:end]) and re.search(r"[\dA-Z]", word)
        if is_made_up and not (is_address or is_target or is_telling(word)):
            yield start, end


def _by_name(text: str, in_use: Collection[str]) -> Iterator[Span]:
    for found in _NAMED.finditer(text):
        name, joint, word = found["name"], found["joint"], found["value"]
        if joint == ">" and not text.startswith(f"</{name}>", found.end("value")):
            continue
        is_spoken = re.fullmatch(r" ([ie]s:? )?", joint) and not (name.startswith("-") or name == "Bearer")
        is_made_up = looks_random(word) or (joint != " " and re.search(r"[^\W\d]\d|\d[^\W\d]", word))
        if is_spoken and not (_SPOKEN.fullmatch(name) and is_made_up):
            continue
        word = word if found["quote"] else word.rstrip(".:")
        start, end = found.start("value"), found.start("value") + len(word)
        after, is_plain = text[end : end + 2], not re.search(r"\d", word)
        if found["quote"]:
            is_part = after[:1].isspace()  # The first word of several.
        else:  # Code, such as `password=args.password)`, or a sentence.
            is_code = after[:1] in ("(", "[") or (is_plain and after[:1] in (",", ")"))
            is_code |= len(joint) > 1 and (
                len(word) < 4 or (is_plain and bool(re.search(r"\.|^string$|^bytes$", word)))
            )
            is_part = is_code or (is_plain and ":" in joint and bool(re.fullmatch(r" [^\s#]", after)))
        if not is_part and is_secret(word, name, in_use):
            yield start, end
