"""What a yes covers besides the plan: code, files, settings, and what a preview printed.

Whoever would act makes a `Binding` for the request, and another at the claim. The plan keeps a keyed hash of each
thing, and nothing starts unless the two agree. Each thing is named `KIND` or `KIND:WHICH`, such as `file:deploy.sh`.
"""

import hashlib
import hmac
import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Self

from pydantic import Field, StringConstraints, field_validator

from gateway.core import jsontext, limits
from gateway.core.secret_shapes import is_secret_name
from gateway.core.text import one_line
from gateway.core.validation import Strict

PREVIEW = "preview"  # The scope's own. No door can give a thing this name.
INCIDENTAL = ("folder", "program_sha256")
_KINDS = "file|folder|commit|output|setting|session|server|environment|code|variable|object"
_NAME_CHARS = 300
_URL = re.compile(r"([a-z][\w+.:-]*://[^:/@]*)(?::[^/]*(?=@))?(.*)", re.IGNORECASE | re.DOTALL)

_Name = Annotated[str, StringConstraints(pattern=rf"^({_KINDS})(:.+)?$", max_length=_NAME_CHARS)]
_Incidental = Annotated[str, StringConstraints(pattern=rf"^({'|'.join(INCIDENTAL)})$")]
_Digest = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]
_Text = Annotated[str, StringConstraints(max_length=limits.PREVIEW_BYTES)]
Hashes = Mapping[str, str]  # By the thing's name.


class Binding(Strict):
    """What a door finds around a call. Only `shown` is for people, and only `digests` is compared."""

    digests: Annotated[dict[_Name, _Digest], Field(min_length=1, max_length=limits.BOUND_THINGS)]
    shown: Annotated[dict[_Name, _Text], Field(max_length=limits.FILES)] = {}
    unbound: Annotated[tuple[_Name, ...], Field(max_length=limits.BOUND_THINGS)] = ()  # The request names these.
    # The payload's entries that say where the call is made, not what it is. A `key` finds its run all the same.
    incidental: dict[_Incidental, _Text] = {}
    call: dict[str, Any] | None = None  # At the claim: the payload as it was proposed, for the sake of its secrets.

    @field_validator("call")
    @classmethod
    def _is_json(cls, call: dict[str, Any] | None) -> dict[str, Any] | None:
        jsontext.check(call)
        return call

    def making(self, call: dict[str, Any]) -> Self:
        return self.model_copy(update={"call": call})


def named(kind: str, which: object) -> str:
    """A thing's name. One that had to be shortened or cleaned gets a mark, so that it stays apart from others."""
    whole = str(which).encode(errors="backslashreplace").decode()
    short = one_line(whole, _NAME_CHARS - 30)
    return f"{kind}:{short}" if short and short == whole else f"{kind}:{short} #{digest(whole)[:8]}"


def digest(content: str | bytes) -> str:
    return hashlib.sha256(content.encode(errors="surrogatepass") if isinstance(content, str) else content).hexdigest()


def keyed(key: bytes, digests: Hashes) -> dict[str, str]:
    """The hashes that a plan keeps. Without the key they are no help in guessing a short value."""
    return {name: hmac.digest(key, f"{name}\n{value}".encode(), "sha256").hex() for name, value in digests.items()}


def differences(then: Hashes, now: Hashes) -> list[str]:
    """The things that have changed, come or gone."""
    return sorted(name for name in {*then, *now} if then.get(name) != now.get(name))


def of_the_door(hashes: Hashes | None) -> dict[str, str]:
    """What the door of a `caller` run has bound. Empty if it bound nothing."""
    return {name: value for name, value in (hashes or {}).items() if name != PREVIEW}


def of_settings(variables: Mapping[str, str]) -> dict[str, str]:
    """The digests of environment variables. A secret may be rotated, so it is left out, as is a URL's password."""
    found = {}
    for name, value in variables.items():
        if url := _URL.fullmatch(value):
            found[named("setting", name)] = digest(url[1] + url[2])
        elif not is_secret_name(name):
            found[named("setting", name)] = digest(value)
    return found


def in_words(names: Iterable[str]) -> str:
    """Things by their names, for the log."""
    return one_line(", ".join(f"the {name.replace(':', ' ', 1)}" for name in names), 400)
