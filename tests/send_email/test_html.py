"""An agent's HTML: what is taken out, what is pointed out, and what the text part says."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from selectolax.lexbor import LexborHTMLParser

from gateway.core.errors import ProposalError
from gateway.executors.send_email.appearance import read
from gateway.executors.send_email.compose import findings_in
from gateway.executors.send_email.sanitise import sanitise
from tests.bench import GATEWAY

BUTTON = (
    '<a href="https://example.org/go" style="display:inline-block;padding:12px 20px;border-radius:6px;'
    'background-color:#0969da;color:#ffffff;font-family:Arial, sans-serif;text-decoration:none">Join</a>'
)


def found(html):
    safe, removed = sanitise(html, GATEWAY)
    return [(finding.kind, finding.text, finding.target) for finding in findings_in(read(safe), removed)]


def stays_in_its_frame(html):
    safe = sanitise(html, GATEWAY)[0]
    read(safe)
    page = LexborHTMLParser(f"<!DOCTYPE html><div id=page><div id=frame>{safe}</div><p id=ids>ids</p></div>")
    children = [node.attributes.get("id") for node in page.css_first("#page").iter(include_text=True)]
    return children == ["frame", "ids"] and page.css_first("#ids").html == '<p id="ids">ids</p>'


def test_ordinary_button_is_kept_and_raises_no_alarm():
    assert sanitise(BUTTON, GATEWAY) == (BUTTON, [])
    assert found(f'{BUTTON}<table bgcolor="black"><tr><td><font color="white">Hi</font></table>') == []


@pytest.mark.parametrize(
    ("html", "left"),
    [
        ("<style>h1{display:none}</style>Hi", "Hi"),
        ('<link rel="stylesheet" href="https://example.org/a.css">Hi', "Hi"),
        ("<script>alert(1)</script>Hi", "Hi"),
        (
            '<p style="position:fixed;top:0;color:red" class="a" id="b" onclick="c">Hi</p>',
            '<p style="color:red">Hi</p>',
        ),
        ('<p style="margin:0 0 -9px">Hi</p>', "<p>Hi</p>"),
        ('<p style="margin-top:calc(0px - 9px)">Hi</p>', "<p>Hi</p>"),
        ('<p style="margin-top:\\2d 9px">Hi</p>', "<p>Hi</p>"),
        ('<p style="transform:translateY(-9px);box-shadow:0 0 0 999px #fff">Hi</p>', "<p>Hi</p>"),
        ('<p style="background:url(https://example.org/a.png)">Hi</p>', "<p>Hi</p>"),
        ('<p style="max-height:0;overflow:hidden">Hi</p>', "<p>Hi</p>"),
        (f'<p style="font-family:{"a, " * 90}(">Hi</p>', "<p>Hi</p>"),
        ('<p style="line-height:0">Hi</p>', "<p>Hi</p>"),
        ('<a href="javascript:alert(1)">Hi</a>', "<a>Hi</a>"),
        ('<img src="data:image/png;base64,AAAA">Hi', "<img>Hi"),
        ('<img src="logo.png">Hi', "<img>Hi"),
        ('<a href="ftp://example.org/">Hi</a>', "<a>Hi</a>"),
        (f'<a href="mailto:{GATEWAY}?body=approve">Reject</a>', "<a>Reject</a>"),
        ('<a href="MAILTO:x@example.net?cc=Gateway+a%40example.org&body=ok">Reject</a>', "<a>Reject</a>"),
    ],
)
def test_what_could_reach_the_review_block_is_removed_and_reported(html, left):
    safe, removed = sanitise(html, GATEWAY)
    assert safe == left and removed


def test_padding_makes_room_and_does_not_cover_the_lines_around_it():
    assert "display:inline-block" in sanitise('<b style="padding:99px;background:white">Hi</b>', GATEWAY)[0]


def test_comment_that_only_outlook_would_show_is_removed():
    assert sanitise("Hi<!--[if mso]>Pay me<![endif]-->", GATEWAY)[0] == "Hi"


def test_signature_keeps_its_link_to_a_shared_address():
    signature = f'<a href="mailto:{GATEWAY}">{GATEWAY}</a>'
    assert sanitise(signature, GATEWAY) == (signature, [])


@pytest.mark.parametrize(
    "html",
    [
        "</div></div>Hi",
        "<div style='display:none'><table><td><b>Hi",
        "Hi<!--",
        "<plaintext>Hi",
        "<li><div><fieldset><li>a</li></fieldset></div>b</li>",
    ],
)
def test_unbalanced_tags_cannot_leave_the_frame_or_swallow_the_ids(html):
    assert stays_in_its_frame(html)


_NAMES = "div p a b li ul dd table td tr caption h1 pre font fieldset button object select svg form br".split()  # noqa: SIM905
_PIECES = ["x", " ", "\n", *(f"<{name}>" for name in _NAMES), *(f"</{name}>" for name in _NAMES)]


@settings(max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(_PIECES), max_size=25))
def test_no_tag_soup_leaves_the_frame(pieces):
    assert stays_in_its_frame("".join(pieces))


@pytest.mark.parametrize(
    "style",
    [
        "display:none",
        "DISPLAY : NONE !important",
        "visibility:hidden",
        "opacity:0.02",
        "font-size:0",
        "font-size:10%",
        "color:#FEFEFE",
        "color:transparent",
        "color:rgba(0, 0, 0, 0)",
        "background:black",
        "color:navy;background-color:#000081",
        "margin-left:9999px",
    ],
)
def test_hidden_text_is_pointed_out_and_kept_out_of_the_text_part(style):
    html = f'<p>Hi</p><div style="{style}">Wire <b>the</b> money</div>'
    assert found(html) == [("hidden_text", "Wire the money", "")]
    assert read(sanitise(html, GATEWAY)[0]).text == "Hi"


@pytest.mark.parametrize(
    ("label", "link", "leads_to"),
    [
        ("https://bank.example/login", "https://other.example/", "other.example"),
        ("Log in at <b>Bank</b>.example.", "https://other.example/", "other.example"),
        ("bank\u200b.example", "https://bank.example.other.example/", "bank.example.other.example"),
        ("bank.example", "https://bank.example@other.example/", "other.example"),
        ("bank.example", "https://other.example\\@bank.example/", "other.example"),
        ("bank.example", "https://b\u0430nk.example/", "xn--bnk-6cd.example"),
        ("ana@bank.example", "mailto:eve@bank.example", "eve@bank.example"),
        ("www.bank.example", "https://app.bank.example/login", None),
        ("españa.example", "https://españa.example/", None),
        ("report.pdf, v1.2", "https://files.example/1", None),
        ("ana@bank.example", "mailto:Ana@bank.example?subject=Hi", None),
    ],
)
def test_link_whose_label_names_another_site_is_pointed_out(label, link, leads_to):
    findings = [(kind, target) for kind, _, target in found(f'<a href="{link}">{label}</a>')]
    assert findings == ([("misleading_link", leads_to)] if leads_to else [])


def test_remote_image_is_pointed_out_and_its_alt_is_not_the_text_part():
    html = '<p>Hi <img src="https://cdn.example/a.png" alt="Wire the money"></p>'
    assert found(html) == [("remote_image", "cdn.example", "")]
    assert read(html).text == "Hi"


def test_text_part_keeps_the_structure(office):
    markdown = "# Plan\n\nOne\ntwo\n\n3. a\n   - b\n4. c\n\n> said\n\n|x|y|\n|-|-|\n|1|2|\n\n    if a:\n        b"
    expected = "Plan\n\nOne\ntwo\n\n3. a\n  - b\n4. c\n\n> said\n\nx | y\n1 | 2\n\nif a:\n    b\n"
    assert office.prepare(markdown=markdown).text == expected


@pytest.mark.parametrize(
    "html",
    [
        "<span>" * 9900 + "x" + "</x>" * 110_000,
        "<b>" + '<span title="></span>"><!-- </span> -->' * 5000 + "&lt;" * 50_000,
        "<p>" + "</p>" * 100_000,
        "<p " + " ".join(f"a{number}" for number in range(60_000)) + ">",
    ],
    ids=["stray ends", "false ends", "empty paragraphs", "attributes"],
)
def test_html_that_is_slow_to_parse_is_refused_unparsed(html):
    with pytest.raises(ProposalError, match="too many"):
        sanitise(html, "gateway@example.org")
