"""A reply and an agent's mail are judged by one notion of hidden text."""

import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.executors.send_email import styles
from gateway.executors.send_email.appearance import read
from gateway.replies.html import render

HIDDEN = [
    "display:/**/none",
    "displ\\61y:n\\6fne",
    "display:none;display:nonsense",
    "color:white !important;color:black",
    "color:#fefefe",
    "color:hsl(0 0% 100%)",
    "background:black",
    "opacity:2%",
    "font-size:10%",
    "font-size:0vmin",
    "margin-left:9999px",
    "text-indent:-100%",
    "max-height:0;overflow:hidden",
    "mso-hide:all",
    pytest.param("a:" + "(" * 5000, id="too deep to read"),
    pytest.param("a:b;" * 5000, id="too long to read"),
]
SHOWN = [
    "color:#fff;background:#165 none repeat",
    "color:windowtext;background:transparent",
    "color:rgb()",
    "font-size:7.5pt;margin:0in 0in 8pt .5in;text-indent:-.25in",
    "font-family:'display:none';;nonsense",
    "height:0",
]


def judgements(style):
    html = f'<p style="{style}">approve</p>'
    return any(line.hidden for line in render(html).lines), bool(read(html).hidden)


@pytest.mark.parametrize("style", HIDDEN)
def test_hidden_in_both(style):
    assert judgements(style) == (True, True)


@pytest.mark.parametrize("style", SHOWN)
def test_shown_in_both(style):
    assert judgements(style) == (False, False)


_NAMES = ["color", "background", "font-size", "font-family", "opacity", "margin", "line-height"]
_PIECES = [*"(),/%#'\\ ;-0{", "rgb(", "hsl(", "lab(", "color(", "none", "1e999", "9" * 400, "1 ", "px", "/*", "*/"]


@settings(max_examples=300, deadline=None)
@given(st.sampled_from(_NAMES), st.lists(st.sampled_from(_PIECES), max_size=10))
def test_no_style_crashes_the_reader_or_changes_when_cleaned_twice(name, pieces):
    judgements(style := f"{name}:{''.join(pieces)}")
    kept = styles.clean(style, is_inline=False)[0]
    assert styles.clean(kept, is_inline=False) == (kept, [])


def test_html_without_styles_loads_no_css_parser():
    program = (
        "import sys; from gateway.replies.html import render\n"
        "render('<p>Yes, <a href=x>this</a></p>'); sys.exit('tinycss2' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
