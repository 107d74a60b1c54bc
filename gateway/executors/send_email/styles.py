"""The inline CSS that a mail may keep: enough for buttons and tables, and nothing that moves a box out of its place.

A declaration stays only if we can tell what it does. So there are no escapes, comments, functions or negative lengths.
"""

import re

from gateway.core import css

_NUMBER = r"(?:\d{1,6}(?:\.\d{1,20})?|\.\d{1,20})"
_LENGTH = re.compile(rf"({_NUMBER})(px|pt|em|rem|%)|0")
_RGB = re.compile(rf"rgba?\( ?(\d{{1,3}}) ?, ?(\d{{1,3}}) ?, ?(\d{{1,3}}) ?(?:, ?({_NUMBER}) ?)?\)")
_HEX = re.compile(r"#([0-9a-f]{3,4}|[0-9a-f]{6}|[0-9a-f]{8})")
_COLOUR = re.compile(rf"[a-z]+|{_HEX.pattern}|{_RGB.pattern}")  # The forms that every mail client knows.
_PLAIN_WORD = re.compile(rf"[a-z][a-z-]*|{_NUMBER}|{_LENGTH.pattern}|{_HEX.pattern}")
_FONTS = re.compile(r"""(?:(?:[\w -]+| ?'[\w .-]+')(?:,|$))+""")
_DISPLAYS = ("none", "block", "inline", "inline-block", "table", "table-row", "table-cell")
_PLAIN_PROPERTY = re.compile(
    r"(margin|padding)(-(top|right|bottom|left))?"
    r"|border(-(top|right|bottom|left))?(-(width|style|color))?"
    r"|border(-(top|bottom)-(left|right))?-radius|border-(collapse|spacing)"
    r"|(min-|max-)?width|(min-)?height|box-sizing|table-layout|float|clear|vertical-align"
    r"|font-(weight|style)|text-(align|decoration|transform)|letter-spacing|list-style(-type)?"
    r"|white-space|word-(break|wrap)|overflow-wrap"
)


def clean(style: str, *, is_inline: bool) -> tuple[str, list[str]]:
    """An inline style with only the allowed declarations, and the names of the properties that were removed."""
    kept, removed = {}, []
    for name, value in dict(css.declarations(style)).items():
        value = value.replace('"', "'") if name == "font-family" else value.lower()
        value = css.FONT_SIZES.get(value, value) if name == "font-size" else value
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
            return bool(_COLOUR.fullmatch(value) and css.colour(value))
        case "font-family":
            return _FONTS.fullmatch(value) is not None
        case "font-size":
            return _LENGTH.fullmatch(value) is not None
        case "opacity":
            return re.fullmatch(_NUMBER, value) is not None
        case "line-height":  # Squeezed lines lie on top of one another.
            height = f"{value}em" if re.fullmatch(_NUMBER, value) else value
            return value == "normal" or bool(_LENGTH.fullmatch(height) and (css.pixels(height, 16) or 0) >= 12)
        case "display":
            return value in _DISPLAYS
        case "visibility":
            return value == "hidden"
    words = _RGB.sub("black", value).split()
    return bool(_PLAIN_PROPERTY.fullmatch(name) and words and all(map(_PLAIN_WORD.fullmatch, words)))
