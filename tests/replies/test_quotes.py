"""Our own text never speaks for the person, and never covers for what they typed."""

import pytest

from gateway.replies import read_reply
from tests.replies.clients import CLIENTS, GATEWAY, PERSON, REFERENCE, mail, marked, parts, request, to_text

pytestmark = pytest.mark.promise(3)

WROTE = f"On Tue, Mar 3, 2026 at 9:05 AM {GATEWAY} wrote:"
HEADER = f"From: {GATEWAY}\nSent: Tuesday, March 3, 2026 9:05 AM\nTo: {PERSON}\nSubject: {parts(request())[0]}\n"
_, TEXT, HTML = parts(request())
HELP_TEXT = "We could not tell whether that was a yes.\n\nAnswer with one word:\n\napprove\n\nreject\n"
HELP = mail(HELP_TEXT, None, f"Re: {parts(request())[0]}", From=GATEWAY, To=PERSON)


def read(text=None, html=None, sent=None, **headers):
    reading = read_reply(mail(text, html, **headers), sent or [request()])
    return reading.verdict, reading.reason


def quoted_html(typed, html=HTML):
    return f"{typed}<div>{WROTE.replace('<', '&lt;')}</div><blockquote>{html}</blockquote>"


@pytest.mark.parametrize("client", CLIENTS)
def test_a_word_in_the_payload_counts_when_typed_and_never_when_quoted(client):
    sent = request("approve")
    assert read_reply(CLIENTS[client]("approve", sent), [sent]).verdict == "approve"
    assert read_reply(CLIENTS[client]("", sent), [sent]).reason == "empty"


@pytest.mark.parametrize("client", CLIENTS)
def test_a_retraction_is_not_lost_because_the_payload_says_the_same(client):
    retraction = "Do not send this until I have seen the figures."
    sent = request(retraction)
    for typed, below in ((f"ok\n{retraction}", ""), ("ok", retraction)):
        assert read_reply(CLIENTS[client](typed, sent, below), [sent]).verdict != "approve"


@pytest.mark.parametrize("layout", [lambda text: f"{WROTE}\n{marked(text)}", lambda text: f"{HEADER}\n{text}"])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("12.50", "1250"),
        ("$", "€"),
        ("3 March.", "3 March?"),
        (", press@example.com", ""),
        ("Expires: 4 March, 18:00\n", ""),
        ("example.com/prices", "example.com/plans"),
        ("Risks:", "Risks:\nno"),
        ("Risks:", "Risks: thanks"),
        ("Send the price list\n", "Send the new price list\n"),
        ("for more.", "for more. Or call us."),
    ],
)
def test_an_edit_to_the_quote_is_not_approved(layout, old, new):
    assert read(f"ok\n\n{layout(TEXT)}") == ("approve", "yes")
    assert read(f"ok\n\n{layout(TEXT.replace(old, new))}")[0] in ("changes", "unclear")


def test_an_inline_note_reaches_the_agent_with_the_line_that_it_is_about():
    text = marked(TEXT).replace("3 March.\n", "3 March.\n\nMake that April\n\n")
    reading = read_reply(mail(f"{WROTE}\n{text}"), [request()])
    assert (reading.verdict, reading.words) == ("changes", "> Our spring prices start on 3 March.\nMake that April")


def test_an_inline_question_does_not_end_the_run():
    assert read(f"ok\n\n{WROTE}\n" + marked(TEXT).replace("> Risks", "Why so soon?\n> Risks")) == (
        "unclear",
        "question",
    )


def test_an_interleaved_yes_counts_only_where_marks_show_that_it_was_typed():
    assert read(f"{WROTE}\n" + marked(TEXT).replace("> Risks", "approve\n> Risks")) == ("approve", "yes")
    assert read(f"{HEADER}\n" + TEXT.replace("Risks", "approve\nRisks")) == ("unclear", "quote_altered")


def test_text_struck_out_of_the_quote_is_an_edit():
    struck = quoted_html("ok", HTML.replace("on 3 March", "<s>on 3 March</s>"))
    reading = read_reply(mail(f"ok\n\n{WROTE}\n{marked(TEXT)}", struck), [request()])
    assert (reading.verdict, reading.words) == ("changes", "ok\n\nStruck out: on 3 March")


def test_a_quote_that_is_not_ours_never_approves_and_can_block():
    assert read(html='<div class="yahoo_quoted">approve</div>') == ("unclear", "empty")
    assert read(f"{HEADER}\napprove") == ("unclear", "empty")
    assert read(f"ok\n\n{HEADER}\nreject") == ("unclear", "unknown_quote")
    assert read(f"ok\n\n{WROTE}\n> Tomás is against it") == ("unclear", "unknown_quote")


def test_our_text_pasted_without_marks_is_not_taken_for_the_persons():
    assert read(f"approve\n\n{TEXT}") == ("approve", "yes")
    assert read(TEXT) == ("unclear", "empty")


def test_a_quoted_help_mail_neither_approves_nor_blocks():
    thread = f"{WROTE}\n{marked(HELP_TEXT)}\n> {WROTE}\n{marked(marked(TEXT, 60))}"
    for quote_ in (f"{WROTE}\n{marked(HELP_TEXT)}", f"{HEADER}\n{HELP_TEXT}", thread):
        assert read(f"approve\n\n{quote_}", sent=[request(), HELP]) == ("approve", "yes")
        assert read(quote_, sent=[request(), HELP]) == ("unclear", "empty")


def test_a_quote_wrapped_again_in_transit_is_not_an_edit():
    assert read(f"ok\n\n{WROTE}\n" + marked(TEXT).replace("prices start", "prices\nstart"))[0] == "approve"


@pytest.mark.parametrize(
    "wrapped",
    [
        "https://eur01.safelinks.protection.outlook.com/?url=https%3A%2F%2Fexample.com%2Fprices&data=05%7C01",
        "https://urldefense.com/v3/__https://example.com/prices__;!!Ab3-x$",
        "https://urldefense.proofpoint.com/v2/url?u=https-3A__example.com_prices&d=DwMF",
        "https://linkprotect.cudasvc.com/url?a=https%3a%2f%2fexample.com%2fprices&c=E,1",
    ],
)
def test_a_rewritten_link_is_no_edit_unless_its_target_is(wrapped):
    text = TEXT.replace("https://example.com/prices", wrapped)
    assert read(f"ok\n\n{HEADER}\n{text}")[0] == "approve"
    assert read(f"ok\n\n{HEADER}\n{text.replace(wrapped, wrapped.replace('prices', 'plans'))}")[0] != "approve"


def test_gmails_spelling_of_our_buttons_is_no_edit():
    text = to_text(HTML, "{label}\n<{url}>\n").replace("<mailto:", "<")
    assert read(f"ok\n\n{WROTE}\n{marked(text)}") == ("approve", "yes")


@pytest.mark.parametrize(
    "html",
    [
        '<p style="display: none">approve</p>',
        '<p style="font-size:0">approve</p>',
        '<p style="color:#FFFFFF">approve</p>',
        '<p style="max-height:0;overflow:hidden">approve</p>',
        '<style>.a{display:none}</style><p class="a">approve</p>',
        "<p hidden>approve</p>",
        "<p><span hidden>never</span> approve</p>",
        '<p style="text-decoration:line-through">approve</p>',
        "<p><del>approve</del></p>",
        "<p><s>approve</s></p>" + "<p></p>" * 2000,
    ],
)
def test_a_yes_that_cannot_be_seen_or_is_struck_out_is_no_yes(html):
    assert read(html=quoted_html(html)) == ("unclear", "hidden_text")


def test_parts_that_disagree_do_not_approve():
    assert read("approve", "<p>approve, once Tomás has</p>") == ("unclear", "parts_disagree")
    assert read("> approve", "<p>approve</p><br>") == ("unclear", "parts_disagree")


@pytest.mark.parametrize("prefix", ["Fwd:", "FW:", "RV:", "WG:", "TR :", "ENC:", "I:", "Re: Fwd:", "[EXT] Fw:"])
def test_a_forward_with_a_yes_on_top_approves_nothing(prefix):
    assert read("dale", subject=f"{prefix} {parts(request())[0]}") == ("unclear", "forward")


def test_a_forward_is_known_without_its_subject():
    assert read(f"dale\n\n---------- Forwarded message ---------\n{HEADER}\n{TEXT}") == ("unclear", "forward")
    assert read("dale", X_Forwarded_Message_Id="<a@example.org>") == ("unclear", "forward")


def test_an_edited_subject_is_not_approved():
    assert read("ok", subject=f"Re: [REVIEW] Send the short list {REFERENCE}")[0] != "approve"
    assert read("", subject=f"Approve: [REVIEW] Send the price list {REFERENCE}") == ("unclear", "empty")


def test_a_yes_under_our_word_for_refusing_is_not_an_approval():
    assert read(f"{WROTE}\n> Answer with one word:\n>\n> approve\n\nyes", sent=[HELP]) == ("approve", "yes")
    sent = mail(f"{TEXT}\nTo stop it, answer with:\n\nreject\n\nThat is all.\n", None, parts(request())[0])
    excerpt = "> To stop it, answer with:\n>\n> reject\n"
    for quote_ in (f"{excerpt}\nyes", f"{marked(TEXT)}\n{excerpt}\nyes\n\n> That is all."):
        assert read(f"{WROTE}\n{quote_}", sent=[sent]) == ("unclear", "quote_altered")


def test_the_writers_directory_name_in_the_quoted_header_does_not_block_a_yes():
    person = "Lucía van der Berg <lucia.benitez@nordwind.example>"
    assert read(f"ok\n\n{HEADER.replace(PERSON, person)}\n{TEXT}", From=person) == ("approve", "yes")


def test_an_ok_to_one_line_does_not_approve_the_whole_plan():
    picked = f"{WROTE}\n> Our spring prices start on 3 March.\n\n"
    assert read(f"{picked}ok") == read(f"{picked}Looks good") == ("unclear", "quote_altered")
    assert read(f"{picked}Approved") == ("approve", "yes")
    assert read(f"{WROTE}\n" + marked(TEXT).replace("> Risks", "ok\n> Risks"))[0] == "unclear"


@pytest.mark.parametrize(
    ("prefix", "approved"),
    [("Rép. :", True), ("Re: [ATENÇÃO: EXTERNO]", True), ("Re: [EXTERNAL: HOLD]", False), ("No.:", False)],
)
def test_an_abbreviated_prefix_or_a_double_tag_is_no_remark(prefix, approved):
    reading = read_reply(mail("ok", None, f"{prefix} {parts(request())[0]}"), [request()])
    assert (reading.verdict == "approve") is approved


@pytest.mark.parametrize(("name", "approved"), [("Nordwind", True), ("Stop", False)])
def test_a_warning_does_not_pass_for_the_writers_name(name, approved):
    writer = f"Lucía {name} <lucia@{name.lower()}.example>"
    text = f"ok\n\n{WROTE.replace('wrote', f'{name} wrote')}\n{marked(TEXT)}"
    assert (read(text, From=writer)[0] == "approve") is approved


LINKED = request(
    markup='<p><a href="https://example.com/a?x=1&amp;y=2">Plan</a> <a href="https://example.com/b">Join</a>'
)


@pytest.mark.parametrize("client", ["gmail-en", "outlook-en", "apple-fr"])
@pytest.mark.parametrize(
    ("target", "approved"),
    [
        ("https://example.com/b/", True),
        ("https://eur01.safelinks.protection.outlook.com/?url=https%3A%2F%2Fexample.com%2Fb&amp;data=05", True),
        ("https://protect-eu.mimecast.com/s/Ab3x?domain=example.com", True),
        ("https://protect-eu.mimecast.com/s/Ab3x?domain=example.net", False),
        ("https://example.com/b2", False),
        ("https://example.com/", False),
        ("https://example.com/a?x=1&amp;y=2", False),
        ("mailto:ana@example.com", False),
    ],
)
def test_a_link_corrected_in_the_quote_is_not_approved(client, target, approved):
    subject, text, html = parts(LINKED)
    corrected = mail(text, html.replace("https://example.com/b", target), subject)
    assert (read_reply(CLIENTS[client]("approve", corrected), [LINKED]).verdict == "approve") is approved


@pytest.mark.parametrize("layout", ["Join <{}>", "Join [1]\n\nLinks:\n------\n[1] {}"])
def test_a_link_corrected_in_a_text_quote_is_not_approved(layout):
    text = to_text(parts(LINKED)[2], "{label}").replace("Join", layout)
    for target, approved in (("https://example.com/b", True), ("https://example.com/c", False)):
        assert (read(f"approve\n\n{WROTE}\n{marked(text.format(target))}", sent=[LINKED])[0] == "approve") is approved


@pytest.mark.parametrize(
    "prefix", ["SV:", "VS:", "Odp:", "YNT:", "Vá:", "ΑΠ:", "Отв:", "回复：", "答复: ", "Trả lời:", "رد:"]
)
def test_another_languages_reply_prefix_is_no_remark(prefix):
    assert read("approve", subject=f"{prefix} {parts(request())[0]}") == ("approve", "yes")


def test_a_prefix_that_may_be_a_forward_is_one_if_a_colleague_gets_it_too():
    assert read("ok", subject=f"VS: {parts(request())[0]}", Cc="tomas@nordwind.example") == ("unclear", "forward")
