"""One phone, two spellings.

Argentine mobiles write to us as 549…, and Mexican ones often as 521…, while a send may need 54… or 52….
"""

import re

_TWO_FORMS = ((re.compile(r"549?([0-9]{10})"), "54", "549"), (re.compile(r"521?([0-9]{10})"), "52", "521"))


def forms(number: str) -> list[str]:
    """The digits as they were given, then the other spelling if there is one."""
    digits = number.removeprefix("+")
    for pattern, *prefixes in _TWO_FORMS:
        if national := pattern.fullmatch(digits):
            return list(dict.fromkeys([digits, *(prefix + national[1] for prefix in prefixes)]))
    return [digits]


def spellings(address: str) -> list[str]:
    return [f"+{digits}" for digits in forms(address)]


def identity(number: str) -> str:
    """The same for both spellings. It is for comparing, never for sending."""
    return min(forms(number), key=len)
