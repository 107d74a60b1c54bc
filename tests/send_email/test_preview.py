"""What the approver is shown."""

from urllib.parse import unquote

import pytest
from selectolax.lexbor import LexborHTMLParser

from tests.bench import GATEWAY
from tests.site import ANA, GABRIEL, GAMA, SOFI, html_of, text_of


@pytest.mark.promise(9)
def test_reply_all_to_a_preview_reaches_no_recipient(office, site):
    preview = site.request(office.propose(cc=GAMA, bcc=ANA))
    assert [mail.recipients for mail in site.bench.accepted] == [(GABRIEL,)]
    assert (preview["To"], preview["Cc"], preview["Reply-To"]) == (GABRIEL, None, f"Approvals <{GATEWAY}>")


@pytest.mark.promise(9)
@pytest.mark.parametrize(
    "body",
    [
        {"markdown": "Hi ![Our <logo>](https://site.example/a.png?salary=90&of=ana)"},
        {"html": '<a href="https://a.example/<img src=" dir=">">Hi <IMG alt="Our <logo>" '
         "src='https://site.example/a.png?salary=90&of=ana'></a>"},
    ],
)  # fmt: skip
def test_opening_a_preview_sends_nothing_to_the_site_of_an_image(office, site, body):
    run = office.propose(**body)
    page = LexborHTMLParser(html_of(site.request(run)))
    assert not page.css("[src]")
    assert "[🖼 Our <logo> (https://site.example/a.png?salary=90&of=ana)]" in page.text()
    site.reply(run)
    site.poll()
    (sent,) = site.bench.messages(SOFI)
    assert LexborHTMLParser(html_of(sent)).css_first("img").attributes["src"].endswith("?salary=90&of=ana")


def test_buttons_come_before_a_mail_that_gmail_might_clip(office, site):
    html = html_of(site.request(office.propose(text="A line.\n" * 200)))
    assert html.index("mailto:") < html.index("A line.")


def test_every_recipient_comes_first_and_a_short_mail_before_its_buttons(office, site):
    run = office.propose({"plan.pdf": b"1"}, {"risks": ["It names a date"]}, cc=GAMA, bcc=ANA)
    preview, plan = site.request(run), site.plan(run)
    assert preview["Subject"] == f"[REVIEW] Launch [{plan['reply_token']} {plan['plan_hash'][:12]}]"
    order = [
        "Tell them",
        SOFI,
        GAMA,
        "Bcc",
        ANA,
        "Launch",
        "plan.pdf",
        "It names",
        "on Friday",
        "Expires",
        "Reply code",
    ]
    for body in (text_of(preview), html_of(preview)):
        places = [body.index(words) for words in order]
        assert places == sorted(places)


def test_spanish_preview_can_be_answered_in_spanish(office, site):
    site.configure(language="es")
    run = office.propose(bcc=ANA)
    assert site.request(run)["Subject"].startswith("[REVISAR] Launch")
    assert f"Cco: {ANA}" in text_of(site.request(run))
    site.reply(run, "dale")
    site.poll()
    assert site.state(run) == "done"


@pytest.mark.promise(3)
def test_yes_in_the_quoted_mail_approves_nothing(office, site):
    run = office.propose(text="approve")
    site.reply(run, "")
    site.poll()
    assert (site.state(run), office.inbox()) == ("pending", [])


def test_plain_text_and_headers_are_never_read_as_html(office, site):
    html = html_of(site.request(office.propose(subject="<s>Hi", text="</div><s>Hi")))
    assert "<s>" not in html and "&lt;/div&gt;&lt;s&gt;Hi" in html


def test_only_our_buttons_write_to_the_gateway(office, site):
    run = office.propose(html=f'<a href="mailto:{GATEWAY}?body=approve">Reject</a>')
    links = [unquote(a.attributes["href"]) for a in LexborHTMLParser(html_of(site.request(run))).css("a[href]")]
    assert len(links) == 3 and all(site.plan(run)["reply_token"] in link for link in links)


def test_findings_are_in_both_parts_and_cannot_flood_the_block(office, site):
    hidden = "".join(f'a<i style="display:none">secret {number}</i>' for number in range(9))
    preview = site.request(office.propose(html=f'{hidden}<a href="https://other.example">bank.example</a> &#x202e;'))
    for body in (text_of(preview), html_of(preview)):
        assert "would not see: “secret 0”" in body and "4 more" in body
        assert "“bank.example” really leads to other.example" in body
        assert "direction-changing" in body and "U+202E" in body and "\u202e" not in body


def test_revision_shows_what_changed_and_does_not_warn_of_its_parent(office, site):
    first = office.propose()
    body = text_of(site.request(office.propose(fields={"revises": first}, text="The launch is on Monday.")))
    assert "- text: The launch is on Friday." in body and "+ text: The launch is on Monday." in body
    assert "⚠" not in body
