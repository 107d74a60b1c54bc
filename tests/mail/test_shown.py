"""Nobody approves blind: the request shows the files, the payload in words, and what a revision changed."""

import re
from html import escape

import pytest
from selectolax.lexbor import LexborHTMLParser

from gateway.replies import read_reply
from tests.replies.clients import CLIENTS, mail
from tests.send_email.office import attachments
from tests.site import html_of, text_of

PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)


def test_markdown_is_rendered_and_can_hide_load_or_answer_nothing(site):
    post = (
        "# Plans\n\nBe **boring**. <script>x</script> <!-- aside --> &#x202e;\n\n"
        '[Reject](mailto:gateway@example.org?body=approve) [bank.example](https://other.example "a title")\n\n'
        "![chart](https://tracker.example/1.png)\n\n[unused]: https://example.net/<b>\n"
    )
    run = site.propose({"post.md": post.encode("utf-16")})
    page = LexborHTMLParser(html_of(site.request(run)))
    assert (page.css_first("strong").text(), page.css("script, img, b")) == ("boring", [])
    assert [a.attributes["href"][:6] for a in page.css("a")] == ["https:"] * 2 + ["mailto"] * 3
    for words in ("agent’s file post.md", "<!-- aside -->", "<U+202E>", "(other.example a title)", "tracker", "unused"):
        assert words in page.text()
    assert "  | Be **boring**." in text_of(site.request(run))
    assert site.approve(run) == "done"


@pytest.mark.parametrize("post", [">" * 30 + " secret", "|a|\n|-|\n|b|secret|", "```js secret\nx\n```"])
def test_no_word_of_a_post_is_dropped_in_rendering(site, post):
    assert "secret" in html_of(site.request(site.propose({"post.md": post.encode()})))


def test_file_that_is_not_shown_says_why_and_invisible_text_cannot_push_the_buttons_out(site):
    request = site.request(site.propose({"old.txt": "año".encode("latin-1"), "blank.txt": "\u200b".encode() * 16_000}))
    assert "not UTF-8" in text_of(request) and "not UTF-8" in html_of(request)
    assert len(html_of(request)) < 50_000


def test_pictures_are_inline_and_long_text_is_cut_with_a_mark_and_attached_whole(site):
    files = {
        "a.png": PNG,
        "fake.png": b"\0<svg>",
        "fix.diff": b"-old <b>\n+new\n",
        "log.txt": b"line\n" * 9000 + b"end",
    }
    run = site.propose(files)
    request = site.mails(run)[0]
    html = html_of(request)
    [picture] = [part for part in request.walk() if part["Content-ID"]]
    assert picture.get_content() == PNG and f'src="cid:{picture["Content-ID"][1:-1]}"' in html
    assert "-old &lt;b&gt;" in html and attachments(request) == files
    assert [body.count("Cut here") for body in (html, text_of(request))] == [1, 1]
    assert len(html) < 20_000
    assert site.approve(run) == "done"


def test_payload_reads_as_words_and_no_string_passes_for_a_value(site):
    payload = {
        "tags": ["llm", "email"],
        "on": True,
        "word": "yes",
        "none": None,
        "list": ["a, b"],
        "deep": {"a": [{"b": 1}]},
    }
    expected = 'tags: llm, email\n  on: yes\n  word: "yes"\n  none: (none)\n  list: - a, b\n  deep: a: - b: 1\n'
    assert expected in text_of(site.request(site.propose(payload=payload)))


def test_revision_marks_the_changed_words_of_a_long_paragraph(site):
    before = " ".join(f"word{number}" for number in range(600))
    first = site.propose({"post.md": before.encode()})
    request = site.request(site.propose({"post.md": before.replace("word300", "mended").encode()}, revises=first))
    assert [each.text() for each in LexborHTMLParser(html_of(request)).css("strong")] == [" word300", " mended"]
    assert "+ post.md: … word292" in text_of(request) and "⚠" not in text_of(request)


def test_change_that_is_not_in_the_words_is_still_listed(site):
    first = site.propose({"run.txt": b"a\n"})
    assert "+ file: run.txt (3 B" in text_of(site.request(site.propose({"run.txt": b"a\r\n"}, revises=first)))


def test_revision_that_changes_nothing_says_so_whatever_its_summary_claims(site):
    text = text_of(site.request(site.propose(summary="Corrected!", revises=site.propose())))
    assert "⚠ Nothing changed" in text and "revised" not in text


@pytest.mark.parametrize("language", ["en", "es"])
def test_yes_above_a_quote_of_all_this_is_read_from_every_client(site, language):
    site.configure(language=language)
    post = b"# No, wait\n\n1. Be **boring**: see [this](https://example.net/a).\n\n> Stop\n\n|a|b|\n|-|-|\n|1|2|"
    files = {"post.md": post, "a.png": PNG, "fix.diff": b"-old\n+new\n", "log.txt": b"no\n" * 500}
    first = site.propose(files)
    run = site.propose(files | {"post.md": post.replace(b"Be", b"Stay")}, payload={"a": [{"b": True}]}, revises=first)
    sent = next((site.runs / run / "mail").glob("*-request.eml")).read_bytes()
    readings = {name: read_reply(write("approve", sent), [sent]) for name, write in CLIENTS.items()}
    assert {name: reading for name, reading in readings.items() if reading.verdict != "approve"} == {}


@pytest.mark.parametrize("stand_in", ["", "a.png", "<a.png>", "[a.png]", "[cid:file0@gateway]", "\ufffc"])
def test_yes_is_read_whatever_a_client_quotes_in_place_of_a_picture(site, stand_in):
    run = site.propose({"a.png": PNG})
    request = site.request(run)
    quote = re.sub("<img [^>]*>", f"<div>{escape(stand_in)}</div>", html_of(request))
    reply = mail(None, f'approve<blockquote type="cite">{quote}</blockquote>', f"Re: {request['Subject']}")
    assert read_reply(reply, [request.as_bytes()]).verdict == "approve"
