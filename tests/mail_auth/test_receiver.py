import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.mail.auth import Trust, authenticate, fetch_keys, verify_dkim
from tests.mail_auth.mails import ANA, PASS, judge, mail, results

pytestmark = pytest.mark.promise(2)

OURS = Trust("mx.example.org")
GMAIL_MX = "Received: from out.example.com (out.example.com. [192.0.2.1])\r\n by mx.google.com with ESMTPS id a1"
SUBMITTED = "Received: from laptop ([192.0.2.9]) by smtp.provider.example with ESMTPSA id 1"


def gmail(dkim, spf, dmarc):
    comment = "(google.com: domain of ana@example.com designates 192.0.2.1 as permitted sender)"
    return [
        "Received: by 2002:a05:1:2 with SMTP id b2",
        GMAIL_MX,
        results(
            f"mx.google.com;\r\n dkim={dkim} header.i=@example.com header.s=s1 header.b=Ab/c+;\r\n"
            f" spf={spf} {comment} smtp.mailfrom={ANA}"
            + (f";\r\n dmarc={dmarc} (p=NONE sp=NONE) header.from=example.com" if dmarc != "none" else "")
        ),
    ]


def microsoft(dkim, spf, dmarc):
    return [
        "Received: from A.prod.outlook.com (::1) by B.prod.outlook.com with HTTPS",
        results(
            f"spf={spf} (sender IP is 192.0.2.1)\r\n smtp.mailfrom=example.com; example.org; dkim={dkim} (signed)\r\n"
            f" header.d=example.com;dmarc={dmarc} action=none header.from=example.com;compauth=pass reason=100"
        ),
    ]


def fastmail(dkim, spf, dmarc):
    checks = (
        f"dkim={dkim} (2048-bit rsa key sha256) header.d=example.com;\r\n dmarc={dmarc} (p=none,d=none)"
        f" header.from=example.com;\r\n iprev=pass smtp.remote-ip=192.0.2.1; spf={spf} smtp.mailfrom={ANA}"
    )
    texts = ("x-csa=none; x-ptr=pass smtp.helo=out.example.com", "bimi=skipped (no policy)", "arc=none", checks)
    delivery = "Received: from compute1.internal by slot1 (Cyrus) with LMTPA"
    return [delivery, *(results(f"phl-mx-03.messagingengine.com;\r\n {text}") for text in texts)]


def icloud(dkim, spf, dmarc):
    return [
        results('bimi.icloud.com; bimi=skipped reason="insufficient dmarc"'),
        "X-ARC-Info: policy=fail; arc=none",
        results("arc.icloud.com; arc=none"),
        results(f"dmarc.icloud.com; dmarc={dmarc} header.from=example.com"),
        results(f"dkim-verifier.icloud.com; dkim={dkim} header.d=example.com"),
        results(f"spf.icloud.com; spf={spf} (spf.icloud.com: domain of {ANA}) smtp.mailfrom={ANA}"),
    ]


def proton(dkim, spf, dmarc):
    checks = (f"dkim={dkim} header.d=example.com", f"dmarc={dmarc} (p=none) header.from=example.com")
    return [results(f"mail.protonmail.ch; {text}") for text in (*checks, f"spf={spf} smtp.mailfrom={ANA}", "arc=none")]


def yahoo(dkim, spf, dmarc):
    checks = f"dkim={dkim} header.i=@example.com; spf={spf} smtp.mailfrom=example.com; dmarc={dmarc}(p=NONE)"
    return [f"Received-SPF: {spf}", results(f"atlas7.aol.mail.bf1.yahoo.com; {checks} header.from=example.com;")]


def self_hosted(dkim, spf, dmarc):
    checks = f"dkim={dkim} header.d=example.com; spf={spf} smtp.mailfrom={ANA}; dmarc={dmarc} header.from=example.com"
    return [results(f'(ours) "MX.example.org" 1; {checks}')]


RECEIVERS = {stamp: Trust(provider=stamp.__name__) for stamp in (gmail, microsoft, fastmail, icloud)}
RECEIVERS |= {proton: Trust("mail.protonmail.ch"), yahoo: Trust("atlas206.free.mail.ne1.yahoo.com")}
each_receiver = pytest.mark.parametrize(("stamp", "trust"), [*RECEIVERS.items(), (self_hosted, OURS)])


@each_receiver
@pytest.mark.parametrize(
    ("findings", "method"),
    [
        (("pass", "pass", "pass"), "dmarc"),
        (("pass", "fail", "none"), "receiver_dkim"),
        (("none", "pass", "none"), "receiver_spf"),
    ],
)
def test_genuine_reply_is_not_refused(stamp, trust, findings, method):
    verdict = judge(mail(*stamp(*findings)), trust)
    assert (verdict.passed, verdict.method) == (True, method)


@each_receiver
@pytest.mark.parametrize("dmarc", ["none", "fail", "bestguesspass", "temperror"])
def test_forged_results_below_the_receivers_own_count_for_nothing(stamp, trust, dmarc):
    forged = [line for line in stamp("pass", "pass", "pass") if not line.startswith("Received")]
    for lower in (forged, *([line] for line in forged)):
        assert not judge(mail(*stamp("fail", "softfail", dmarc), *lower), trust).passed


@each_receiver
def test_forged_results_on_mail_that_the_provider_never_checked_count_for_nothing(stamp, trust):
    verdict = judge(mail(SUBMITTED, *stamp("pass", "pass", "pass")), trust)
    assert not verdict.passed and "left no Authentication-Results" in verdict.detail


@each_receiver
def test_results_of_another_receiver_count_for_nothing(stamp, trust):
    for other in {*RECEIVERS, self_hosted} - {stamp}:
        assert not judge(mail(*other("pass", "pass", "pass")), trust).passed
        assert not judge(mail(*other("none", "none", "none"), *stamp("pass", "pass", "pass")), trust).passed


@pytest.mark.parametrize(
    "hop",
    [
        "by mx.example.org (Postfix, from\r\n userid 33) id 4C1",
        "from www-data by mx.example.org with local (Exim 4.96) id 1a",
        "from bot by mx.example.org with local-esmtp (Exim 4.96) id 1a",
        "(from bot@localhost) by mx.example.org (8.17.1/8.17.1/Submit) id 3B",
        "(qmail 811 invoked by uid 1000)",
    ],
)
def test_results_that_came_in_through_local_sendmail_count_for_nothing(hop):
    stamp = self_hosted("pass", "pass", "pass")
    assert not judge(mail(f"Received: {hop}", *stamp), OURS).passed
    assert judge(mail(*stamp, f"Received: {hop}"), OURS).passed  # That hand-in was at the sender's own server.


def test_iclouds_block_ends_at_received_spf():
    own = [*icloud("fail", "fail", "none")[:-1], "Received-SPF: fail (spf.icloud.com)"]
    forged = results(f"spf.icloud.com; spf=pass smtp.mailfrom={ANA}")
    assert not judge(mail(*own, forged), Trust(provider="icloud")).passed


def test_rspamds_quotes_in_a_comment_are_no_flaw():
    text = f'mx.example.org; arc=pass ("example.com:s=sel:i=1"); dkim=fail ("a; dmarc=fail"); {PASS}'
    assert judge(mail(results(text)), OURS).method == "dmarc"


@pytest.mark.parametrize(("host", "passes"), [("mxfront3.mail.yandex.net", True), ("notyandex.net", False)])
def test_any_host_of_yandex_and_no_other_stands_for_the_one_named(host, passes):
    raw = mail(results(f"{host}; spf=pass (rule=[ip4:192.0.2.0/24]) smtp.mail={ANA}"))
    assert judge(raw, Trust("yandex.net")).passed == passes


def test_a_block_of_results_does_not_reach_past_a_hop():
    lower = results(f"dmarc.icloud.com; {PASS}")
    raw = mail(results("bimi.icloud.com; bimi=none"), "Received: from outside by mx.icloud.com", lower)
    assert not judge(raw, Trust(provider="icloud")).passed


@pytest.mark.parametrize("trust", [Trust(provider="gmail"), Trust("mx.google.com", "gmail")])
def test_gmail_results_below_any_other_entrance_count_for_nothing(trust):
    hop = "Received: from mx.google.com ([192.0.2.9]) by smtp-relay.gmail.com with ESMTPS id 1"
    assert not judge(mail(hop, *gmail("pass", "pass", "pass")), trust).passed


def test_an_explicit_authserv_id_overrides_the_preset():
    trust = Trust("mx.example.org", "gmail")
    assert judge(mail(*self_hosted("pass", "pass", "pass")), trust).passed
    assert not judge(mail(*gmail("pass", "pass", "pass")), trust).passed


def test_no_header_is_trusted_unless_configured():
    verdict = judge(mail(*microsoft("pass", "pass", "pass")), Trust())
    assert not verdict.passed and "authserv_id" in verdict.detail


@pytest.mark.parametrize(
    "text",
    [
        f"mx.example.org.example.net; {PASS}",
        f"mxxexample.org; {PASS}",
        f"(mx.example.org) other.example; {PASS}",
        f"mx.example.org; spf=fail (nested (comment); {PASS} ) smtp.mailfrom=m@example.net",
        f'mx.example.org; spf=fail smtp.mailfrom="; {PASS} "@example.net',
        f'mx.example.org; spf=fail smtp.mailfrom="\\"; {PASS} "@example.net',
        f'mx.example.org; spf=fail (domain of "x); {PASS} ("@example.net)',
        f'mx.example.org; spf=fail (domain of "x\\"); {PASS} (\\""@example.net)',
        f"mx.example.org; spf=fail (domain of x)); {PASS}",
        f"mx.example.org; {PASS} (unclosed; dmarc=fail",
        f"mx.example.org; spf=fail smtp.mailfrom=x; {PASS} @example.net; dmarc=none header.from=example.com",
        "mx.example.org; dkim=none; spf=fail smtp.mailfrom=x; dkim=pass header.d=example.com",
        "mx.example.org; spf=fail smtp.mailfrom=x; spf=pass smtp.mailfrom=example.com",
        "mx.example.org; dkim=pass header.d=example.com; dmarc=fail header.from=example.com",
        "mx.example.org; dkim=pass header.d=example.net header.d=example.com",
        "mx.example.org; dkim=pass header.d=example.net header.i=@example.com",
        "mx.example.org; dkim=pass header.i=example.com@example.net",
        "mx.example.org; spf=pass smtp.mailfrom=example.com@example.net",
        "mx.example.org; spf=pass smtp.helo=example.com",
        "mx.example.org; dmarc=pass header.from=example.net",
        "mx.example.org; dmarc=pass header.from=sub.example.com",
        "mx.example.org; dmarc=pass",
        "mx.example.org; none",
        f"mx.example.org; {PASS}" + "; x=y" * 4000,
    ],
    ids=lambda text: text[:100],
)
def test_a_pass_that_is_echoed_contradicted_or_unaligned_is_no_pass(text):
    assert not judge(mail(results(text)), OURS).passed


def test_arc_results_and_attached_results_count_for_nothing():
    header = results(f"mx.example.org; {PASS}")
    assert not judge(mail(f"ARC-{header}"), OURS).passed
    assert not judge(mail() + header.encode(), OURS).passed


@pytest.mark.parametrize(
    ("author", "signer", "passes"),
    [
        ("mail.example.com", "example.com", True),
        ("example.com.ar", "mail.example.com.ar", True),
        ("bücher.example", "xn--bcher-kva.example", True),
        ("straße.example", "strasse.example", False),
        ("example.com", "badexample.com", False),
        ("example.com", "com", False),
        ("example.com.ar", "other.com.ar", False),
        ("example.com.ar", "com.ar", False),
        ("example.co.uk", "co.uk", False),
        ("ours.onmicrosoft.com", "theirs.onmicrosoft.com", False),
        ("ours.onmicrosoft.com", "onmicrosoft.com", False),
        ("example.com", "example-com.20230601.gappssmtp.com", False),
    ],
)
def test_neighbours_under_one_suffix_are_not_one_organisation(author, signer, passes):
    raw = mail(results(f"mx.example.org; dkim=pass header.d={signer}"), author=f"ana@{author}")
    assert judge(raw, OURS, f"ana@{author}").passed == passes


@pytest.mark.parametrize("tags", ["h=from:subject; l=10", "h=from:to"])
def test_a_receivers_pass_on_a_replayable_signature_needs_spf_too(tags):
    signature = f"DKIM-Signature: v=1; a=rsa-sha256; d=example.com; s=s1; {tags}"
    assert not judge(mail(*self_hosted("pass", "fail", "pass"), signature), OURS).passed
    assert judge(mail(*self_hosted("pass", "pass", "pass"), signature), OURS).method == "receiver_spf"


@pytest.mark.parametrize(
    ("extra", "author"),
    [
        (["From: m@example.com"], ANA),
        (["From : m@example.com"], ANA),
        (["X-Note: x\rFrom: m@example.com"], ANA),
        (["Subject: Re: Another run"], ANA),
        (["To: other@example.org"], ANA),
        (["not a header"], ANA),
        ([], f"{ANA}, m@example.com"),
        ([], f"{ANA} <m@example.com>"),
        ([], f'"{ANA}" <m@example.com>'),
        ([], "=?utf-8?q?ana?=@example.com"),
        ([], "ana@"),
        ([], "(" * 1500),
        ([], f"{'x ' * 2000}<{ANA}>"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_mail_that_parsers_could_read_differently_is_refused(extra, author):
    assert not judge(mail(results(f"mx.example.org; {PASS}"), *extra, author=author), OURS).passed


def test_a_flood_of_headers_is_refused_unread():
    assert "too long" in judge(mail(results(f"mx.example.org; {PASS}"), *["X: y"] * 50_000), OURS).detail


def test_mail_without_a_subject_is_refused():
    raw = mail(results(f"mx.example.org; {PASS}")).replace(b"Subject:", b"Topic:")
    assert "no Subject" in judge(raw, OURS).detail


@pytest.mark.parametrize("name", ["Ana Q. Pérez", '"Pérez, Ana"', "=?utf-8?q?P=C3=A9rez=2C_Ana?=", "Ana\r\n (home)"])
def test_ordinary_display_names_and_line_endings_are_not_refused(name):
    raw = mail(results(f"mx.example.org; {PASS}"), author=f"{name} <Ana@Example.com>")
    assert judge(raw, OURS).passed and judge(raw.replace(b"\r\n", b"\n"), OURS).passed


def test_turning_the_check_off_is_recorded_as_such():
    verdict = judge(mail(), Trust(required=False))
    assert (verdict.passed, verdict.method) == (True, "unchecked")


SIGNED = mail(
    *gmail("none", "fail", "fail"), "DKIM-Signature: v=1; a=rsa-sha256; d=example.com; s=s; t=1; h=from:subject"
)


@settings(derandomize=True, deadline=None, max_examples=400)
@given(st.integers(0, len(SIGNED)), st.integers(0, 12), st.binary() | st.text('()";=\\@<>:. \r\n').map(str.encode))
def test_no_bytes_crash_the_check_or_end_without_a_reason(at, cut, junk):
    def lookup(_name):
        return junk.decode("latin-1")

    for raw in (junk, SIGNED[:at] + junk + SIGNED[at + cut :]):
        for verdict in (authenticate(raw, ANA, Trust(provider="gmail"), lookup), verify_dkim(raw, ANA, lookup)):
            assert not verdict.passed and verdict.detail.endswith(".") and "\n" not in verdict.detail
        assert len(fetch_keys(raw, lookup)) <= 1


def test_a_trusted_header_loads_neither_dkim_nor_dns():
    script = """
import sys
from gateway.mail.auth import Trust
from gateway.mail.auth import authenticate
from tests.mail_auth.mails import ANA, PASS, mail, results
assert authenticate(mail(results(f"mx; {PASS}")), ANA, Trust("mx"), {}.get).passed
print({"dkim", "dns"} & set(sys.modules))
"""
    assert (
        subprocess.check_output([sys.executable, "-c", script], text=True, cwd=Path(__file__).parents[2]) == "set()\n"
    )
