"""The inline CSS that a mail may keep: enough for buttons and tables, and nothing that moves a box out of its place.

A declaration stays only if we can tell what it does. So there are no escapes, comments, functions or negative lengths.
"""

import re
from contextlib import suppress
from typing import NamedTuple

import webcolors

_NUMBER = r"(?:\d{1,6}(?:\.\d{1,20})?|\.\d{1,20})"
_LENGTH = re.compile(rf"({_NUMBER})(px|pt|em|rem|%)|0")
_RGB = re.compile(rf"rgba?\( ?(\d{{1,3}}) ?, ?(\d{{1,3}}) ?, ?(\d{{1,3}}) ?(?:, ?({_NUMBER}) ?)?\)")
_HEX = re.compile(r"#([0-9a-f]{3,4}|[0-9a-f]{6}|[0-9a-f]{8})")
_PLAIN_WORD = re.compile(rf"[a-z][a-z-]*|{_NUMBER}|{_LENGTH.pattern}|{_HEX.pattern}")
_FONTS = re.compile(r"""(?:(?:[\w -]+| ?'[\w .-]+'| ?"[\w .-]+")(?:,|$))+""")
_FONT_SIZES = {"x-small": "10px", "small": "13px", "medium": "16px", "large": "18px", "x-large": "24px"}
_DISPLAYS = ("none", "block", "inline", "inline-block", "table", "table-row", "table-cell")
_PLAIN_PROPERTY = re.compile(
    r"(margin|padding)(-(top|right|bottom|left))?"
    r"|border(-(top|right|bottom|left))?(-(width|style|color))?"
    r"|border(-(top|bottom)-(left|right))?-radius|border-(collapse|spacing)"
    r"|(min-|max-)?width|(min-)?height|box-sizing|table-layout|float|clear|vertical-align"
    r"|font-(weight|style)|text-(align|decoration|transform)|letter-spacing|list-style(-type)?"
    r"|white-space|word-(break|wrap)|overflow-wrap"
)


class Colour(NamedTuple):
    red: float
    green: float
    blue: float
    alpha: float = 1

    def over(self, ground: "Colour", opacity: float = 1) -> "Colour":
        share = self.alpha * opacity
        return Colour(*(top * share + under * (1 - share) for top, under in zip(self[:3], ground[:3], strict=True)))

    def contrast(self, other: "Colour") -> float:
        """As WCAG 2 defines it: from 1 for the same colour to 21 for black and white."""
        darker, lighter = sorted((self._luminance(), other._luminance()))
        return (lighter + 0.05) / (darker + 0.05)

    def _luminance(self) -> float:
        red, green, blue = (c / 3294.6 if c <= 10 else ((c / 255 + 0.055) / 1.055) ** 2.4 for c in self[:3])
        return float(0.2126 * red + 0.7152 * green + 0.0722 * blue)


def colour(value: str) -> Colour | None:
    value = value.strip().lower()
    if value == "transparent":
        return Colour(0, 0, 0, 0)
    with suppress(ValueError):
        return Colour(*webcolors.name_to_rgb(value))
    if match := _HEX.fullmatch(value):
        digits = match[1] if len(match[1]) > 4 else "".join(digit * 2 for digit in match[1])
        red, green, blue, alpha = bytes.fromhex(digits.ljust(8, "f"))
        return Colour(red, green, blue, alpha / 255)
    if match := _RGB.fullmatch(value):
        red, green, blue = (min(int(part), 255) for part in match.groups()[:3])
        return Colour(red, green, blue, min(float(match[4] or 1), 1))
    return None


def pixels(value: str, font_size: float) -> float | None:
    """A percentage is taken of the font size."""
    match = _LENGTH.fullmatch(value)
    if match is None:
        return None
    unit = {"px": 1, "pt": 4 / 3, "em": font_size, "rem": 16, "%": font_size / 100}
    return float(match[1]) * unit[match[2]] if match[1] else 0


def declarations(style: str) -> dict[str, str]:
    found = {}
    for declaration in filter(str.strip, style.split(";")):
        name, _, value = declaration.partition(":")
        found[name.strip().lower()] = " ".join(value.split()).removesuffix("!important").strip()
    return found


def clean(style: str, *, is_inline: bool) -> tuple[str, list[str]]:
    """What may stay, and the names of the properties that may not."""
    kept, removed = {}, []
    for name, value in declarations(style).items():
        value = value if name == "font-family" else value.lower()
        value = _FONT_SIZES.get(value, value) if name == "font-size" else value
        proper_name = "background-color" if name == "background" else name
        if _is_allowed(proper_name, value):
            kept[proper_name] = value
        else:
            removed.append(name)
    # An inline box draws its padding and border over the lines around it. As a block in the line it makes room.
    is_boxed = any(name.startswith(("padding", "border")) for name in kept)
    if is_boxed and kept.get("display", "inline" if is_inline else "block") == "inline":
        kept["display"] = "inline-block"
    return ";".join(f"{name}:{value}" for name, value in kept.items()), removed


def _is_allowed(name: str, value: str) -> bool:
    if len(value) > 300 or not value.isascii():
        return False
    match name:
        case "color" | "background-color":
            return colour(value) is not None
        case "font-family":
            return _FONTS.fullmatch(value) is not None
        case "font-size":
            return _LENGTH.fullmatch(value) is not None
        case "opacity":
            return re.fullmatch(_NUMBER, value) is not None
        case "line-height":  # Squeezed lines lie on top of one another.
            height = float(value) * 16 if re.fullmatch(_NUMBER, value) else pixels(value, 16)
            return value == "normal" or (height or 0) >= 12
        case "display":
            return value in _DISPLAYS
        case "visibility":
            return value == "hidden"
    words = _RGB.sub("black", value).split()
    return bool(_PLAIN_PROPERTY.fullmatch(name) and words and all(map(_PLAIN_WORD.fullmatch, words)))
