"""One phone, two spellings.

Argentine mobiles write to us as 549…, and Mexican ones often as 521…, while a send may need 54… or 52…. Older
Brazilian accounts lack the 9 that every mobile there has since been given, after its area code.
"""

import re

# What stands before the digit that comes and goes, that digit, and what stands after it.
_TWO_FORMS = (("54", "9", "[0-9]{10}"), ("52", "1", "[0-9]{10}"), ("55[1-9]{2}", "9", "[6-9][0-9]{7}"))


def forms(number: str) -> list[str]:
    """The digits as they were given, then the other spelling if there is one."""
    digits = number.removeprefix("+")
    for before, extra, after in _TWO_FORMS:
        if found := re.fullmatch(f"({before}){extra}?({after})", digits):
            return list(dict.fromkeys([digits, found[1] + found[2], found[1] + extra + found[2]]))
    return [digits]


def spellings(address: str) -> list[str]:
    return [f"+{digits}" for digits in forms(address)]


def identity(number: str) -> str:
    """The same for both spellings. It is for comparing, never for sending."""
    return min(forms(number), key=len)
