"""Inline CSS, and the one judgement of whether text is hidden: for the mail that agents send, and for replies.

Trusted: nothing. tinycss2 reads declarations and colours as a browser would, and is loaded by the first of them.
"""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

FONT_SIZES = {"x-small": "10px", "small": "13px", "medium": "16px", "large": "18px", "x-large": "24px"}

_MEASURE = re.compile(r"([+-]?(?:\d+(?:\.\d+)?|\.\d+))([a-z%]*)")
_WORD = re.compile(r"[^\s(]+(?:\([^()]*\))?")
_SHRINKING = {"small", "sub", "sup", "h5", "h6"}
_OLD_ATTRIBUTES = {"color": "color", "bgcolor": "background-color"}
_LONGEST_STYLE = 10_000  # Characters. tinycss2 is written in Python, and strangers send the mail.
_SMALLEST_FONT = 6  # Pixels, like the next two.
_WIDEST_GAP = 600
_OFF_THE_PAGE = -100
_LEAST_CONTRAST = 1.25  # #e6e6e6 on white.
# These stand in for a declaration that browsers skip, and for a whole style that we could not afford to read.
_MALFORMED, _UNREAD = ("style", "malformed"), ("style", "unread")
_REMOVALS = {("display", "none"), ("visibility", "hidden"), ("visibility", "collapse"), ("mso-hide", "all"), _UNREAD}


class Colour(NamedTuple):
    red: float
    green: float
    blue: float
    alpha: float = 1

    def over(self, ground: "Colour", opacity: float = 1) -> "Colour":
        share = self.alpha * opacity
        return Colour(*(top * share + under * (1 - share) for top, under in zip(self[:3], ground[:3], strict=True)))

    def contrast(self, other: "Colour") -> float:
        """The WCAG 2 contrast ratio: from 1 for the same colour to 21 for black and white."""
        darker, lighter = sorted((self._luminance(), other._luminance()))
        return (lighter + 0.05) / (darker + 0.05)

    def _luminance(self) -> float:
        red, green, blue = (c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in self[:3])
        return float(0.2126 * red + 0.7152 * green + 0.0722 * blue)


class Pen(NamedTuple):
    """How text is drawn inside an element."""

    ink: Colour = Colour(0, 0, 0)
    ground: Colour = Colour(1, 1, 1)
    size: float = 16
    opacity: float = 1
    is_gone: bool = False
    is_struck: bool = False
    keeps_spaces: bool = False

    @property
    def is_hidden(self) -> bool:
        return self.is_gone or self.size < _SMALLEST_FONT or _is_faint(self.ink, self.ground, self.opacity)

    def inside(self, tag: str, attributes: Mapping[str, str], rules: Sequence[str] = ()) -> "Pen":
        """The pen of a child element. `rules` are the bodies of the style sheet's rules that apply to the child."""
        outer = self._replace(ink=Colour(0, 0, 238 / 255)) if tag == "a" and "href" in attributes else self
        style = [(name, attributes[old]) for old, name in _OLD_ATTRIBUTES.items() if old in attributes]
        style += [("display", "none")] if "hidden" in attributes else []
        style += [pair for text in (*rules, attributes.get("style")) if text for pair in declarations(text)]
        return _restyled(outer, tag, tuple(style))


@lru_cache(maxsize=512)
def declarations(style: str) -> tuple[tuple[str, str], ...]:
    """Each property's name and value, without comments. A later one wins, so the `!important` ones come last."""
    if len(style) > _LONGEST_STYLE:
        return (_UNREAD,)
    import tinycss2  # noqa: PLC0415 (library)

    try:
        nodes = tinycss2.parse_declaration_list(style, skip_comments=True, skip_whitespace=True)
        return tuple(
            (node.lower_name, " ".join(tinycss2.serialize(node.value).split()))
            if node.type == "declaration"
            else _MALFORMED
            for node in sorted(nodes, key=lambda node: getattr(node, "important", False))
        )
    except (ValueError, RecursionError):  # Thousands of digits, or of brackets.
        return (_UNREAD,)


@lru_cache(maxsize=512)
def colour(value: str) -> Colour | None:
    from tinycss2.color4 import parse_color  # noqa: PLC0415 (library)

    # It answers None or "currentcolor" too, cannot convert from every space, and trips over some missing arguments.
    with suppress(AttributeError, NotImplementedError, LookupError, TypeError, ValueError, ArithmeticError):
        return Colour(*(min(max(part or 0, 0), 1) for part in parse_color(value[:100]).to("srgb")))
    return None


def pixels(value: str, font_size: float) -> float | None:
    """A CSS length in pixels. A percentage is of the font size, and a bare number is pixels, as in quirks mode."""
    if not (match := _MEASURE.fullmatch(value)):
        return None
    units = {"": 1, "px": 1, "pt": 4 / 3, "em": font_size, "rem": 16, "%": font_size / 100}
    units |= {"in": 96, "cm": 96 / 2.54, "mm": 96 / 25.4, "ex": font_size / 2, "ch": font_size / 2, "vw": 10, "vh": 10}
    number = float(match[1])
    return number * units[match[2]] if match[2] in units else None if number else 0


@lru_cache(maxsize=512)
def _is_faint(ink: Colour, ground: Colour, opacity: float) -> bool:
    return ink.over(ground, opacity).contrast(ground) < _LEAST_CONTRAST


@lru_cache(maxsize=512)
def _restyled(outer: Pen, tag: str, style: tuple[tuple[str, str], ...]) -> Pen:
    """The pen after an element's style. As in a browser, an unreadable value leaves the earlier value standing."""
    ink, ground, opacity, size = outer.ink, outer.ground, 1.0, outer.size * (0.8 if tag in _SHRINKING else 1)
    style = tuple((name, value.lower()) for name, value in style)
    for name, value in style:
        if name == "color":
            ink = colour(value) or ink
        elif name in ("background", "background-color"):
            paint = next(filter(None, map(colour, _WORD.findall(value[:300]))), None)
            ground = paint.over(outer.ground) if paint else ground
        elif name == "font-size" and (given := pixels(FONT_SIZES.get(value, value), outer.size)) is not None:
            size = given
        elif name == "opacity" and (given := pixels(value, 1)) is not None:
            opacity = min(max(given, 0), 1)
    clips = ("overflow", "hidden") in style
    is_gone = outer.is_gone or any(_removes(name, value, outer.size, clips) for name, value in style)
    is_struck = outer.is_struck or tag in ("s", "strike", "del") or any("line-through" in value for _, value in style)
    keeps_spaces = outer.keeps_spaces or tag == "pre" or dict(style).get("white-space", "").startswith("pre")
    return Pen(ink, ground, size, outer.opacity * opacity, is_gone, is_struck, keeps_spaces)


def _removes(name: str, value: str, font_size: float, clips: bool) -> bool:
    """Whether one declaration takes an element out of sight. Clients differ on which wins, so none undoes another."""
    if name.startswith(("margin", "padding")):
        return any(abs(pixels(word, font_size) or 0) > _WIDEST_GAP for word in value.split())
    if name in ("left", "top", "text-indent"):  # A percentage is of the page here, so it is taken of a phone's width.
        return (pixels(value, 320 if value.endswith("%") else font_size) or 0) <= _OFF_THE_PAGE
    if name in ("height", "width", "max-height", "max-width"):
        return clips and pixels(value, font_size) == 0
    return (name, value) in _REMOVALS
