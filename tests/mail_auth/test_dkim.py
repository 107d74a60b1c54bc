import time
from datetime import UTC, datetime, timedelta

import dkim
import nacl.encoding
import nacl.signing
import pytest

from gateway.mail.auth import DnsUnavailable, Trust, authenticate, dns_lookup, fetch_keys, verify_dkim
from tests.bench.keys import DkimKey, KeyServer
from tests.mail_auth.mails import ANA, mail, no_dns, results

pytestmark = pytest.mark.promise(2)

KEY = DkimKey(2048)
NAME = "bench._domainkey.example.com"
KEYS = {NAME: KEY.record, "bench._domainkey.example.net": KEY.record}


def signed(raw=None, domain="example.com", **options):
    return KEY.sign(raw or mail(), domain, **options)


def signed_with_tags(**tags):
    class Signer(dkim.DKIM):
        def gen_header(self, fields, *rest):
            extra = {name.encode(): str(value).encode() for name, value in tags.items()}
            return super().gen_header(list((extra | dict(fields) | extra).items()), *rest)

    return Signer(mail()).sign(b"bench", b"example.com", KEY.pem) + mail()


def refusal(raw, lookup=KEYS.get, **options):
    verdict = verify_dkim(raw, ANA, lookup, **options)
    assert not verdict.passed
    return verdict.detail


@pytest.fixture
def dns():
    with KeyServer(KEYS) as server:
        yield server


def test_a_signed_reply_passes_over_real_dns_with_no_trusted_receiver(dns):
    lookup = dns_lookup(f"127.0.0.1:{dns.port}")
    assert [authenticate(signed(), ANA, Trust(), lookup).method for _ in range(3)] == ["dkim"] * 3
    assert 1 <= len(dns.queries) < 3


def test_an_ed25519_signature_is_not_refused():
    key, base64 = nacl.signing.SigningKey.generate(), nacl.encoding.Base64Encoder
    raw = (
        dkim.sign(mail(), b"bench", b"example.com", key.encode(base64), signature_algorithm=b"ed25519-sha256") + mail()
    )
    assert verify_dkim(raw, ANA, {NAME: f"k=ed25519; p={key.verify_key.encode(base64).decode()}"}.get).passed


def test_a_good_signature_is_found_below_foreign_and_broken_ones():
    raw = signed(signed(), selector="retired")
    for _ in range(6):
        raw = signed(raw, "example.net")
    assert verify_dkim(raw, ANA, fetch_keys(raw, KEYS.get).get).passed


def test_a_strangers_signature_proves_nothing_and_costs_no_query():
    assert "no DKIM signature" in refusal(signed(domain="example.net"), no_dns)


@pytest.mark.parametrize(("old", "new"), [(b"approve", b"approved"), (b"Deploy", b"Delete")])
def test_altered_mail_is_refused(old, new):
    assert "does not match" in refusal(signed().replace(old, new))


def test_text_appended_after_a_length_limit_is_refused():
    assert "part of the body" in refusal(signed(length=True) + b"and more\r\n")


def test_sha1_is_refused():
    assert "algorithm" in refusal(signed(signature_algorithm=b"rsa-sha1"))


@pytest.mark.parametrize("name", ["From", "Subject", "To", "In-Reply-To", "Content-Type"])
def test_a_header_put_above_the_signed_one_is_refused(name):
    raw = f"{name}: {ANA}\r\n".encode() + signed(mail("Content-Type: text/plain"))
    assert f"more than one {name}" in refusal(raw, tied_by="in-reply-to")


@pytest.mark.parametrize("tied_by", ["subject", "in-reply-to", "references"])
def test_an_old_mail_cannot_be_tied_to_a_run_by_an_unsigned_header(tied_by):
    raw = mail("References: <1@example.org>")
    assert "does not cover" in refusal(signed(raw, include_headers=[b"from"]), tied_by=tied_by)
    assert verify_dkim(signed(raw, include_headers=["from", tied_by]), ANA, KEYS.get, tied_by=tied_by).passed
    assert verify_dkim(signed(raw, include_headers=[b"from"]), ANA, KEYS.get, tied_by="body").passed


def test_a_signature_that_leaves_out_from_is_refused():
    assert "does not cover the From" in refusal(signed_with_tags(h="subject"))


@pytest.mark.parametrize("record", [None, "v=DKIM1; p=", "p=AAAA", "ñ", DkimKey().record])
def test_a_missing_revoked_or_wrong_key_is_a_refusal(record):
    assert "DKIM signature" in refusal(signed(), {NAME: record}.get)


def test_old_evidence_verifies_as_of_its_own_day():
    then = datetime(2021, 3, 1, tzinfo=UTC)
    raw = signed_with_tags(t=int(then.timestamp()), x=int(then.timestamp()) + 86400)
    saved = fetch_keys(raw, KEYS.get)
    assert saved == {NAME: KEY.record}
    assert verify_dkim(raw, ANA, saved.get, at=then).passed
    assert "expired" in refusal(raw)
    assert "future" in refusal(raw, at=then - timedelta(days=1))
    assert "malformed" in refusal(signed_with_tags(x="soon"))


@pytest.mark.parametrize("outage", ["servfail", "silence"])
def test_a_dns_outage_is_neither_a_verdict_nor_remembered(dns, outage):
    lookup, dns.outage = dns_lookup(f"127.0.0.1:{dns.port}", timeout=0.5), outage
    with pytest.raises(DnsUnavailable):
        authenticate(signed(), ANA, Trust(), lookup)
    dns.outage = None
    assert authenticate(signed(), ANA, Trust(), lookup).passed


def test_an_outage_for_one_signature_does_not_hide_another():
    def lookup(name):
        if name not in KEYS:
            raise DnsUnavailable(name)
        return KEYS[name]

    assert verify_dkim(signed(signed(), selector="unreachable"), ANA, lookup).passed


def test_a_name_that_does_not_exist_is_no_outage(dns):
    assert "not published" in refusal(signed(selector="gone"), dns_lookup(f"127.0.0.1:{dns.port}"))


@pytest.mark.parametrize("server", ["127.0.0.1:dns", ":53", "udp://127.0.0.1"])
def test_a_bad_dns_server_setting_is_named(server):
    with pytest.raises(ValueError, match="dns_server"):
        dns_lookup(server)


def test_a_flood_of_signatures_is_not_a_flood_of_queries():
    claim = "DKIM-Signature: v=1; a=rsa-sha256; d=example.com; h=from:subject; s="
    raw, asked = mail(f"{claim}bad name", *(f"{claim}s{number}" for number in range(500))), []
    refusal(raw, asked.append)
    fetch_keys(raw, asked.append)
    assert len(asked) <= 10 and not any(" " in name for name in asked)


def test_a_long_run_of_blanks_does_not_stall_the_verifier():
    started = time.process_time()
    refusal(signed(canonicalize=(b"relaxed", b"relaxed")) + b" \t" * 50_000 + b"x")
    assert time.process_time() - started < 2


def test_a_receiver_that_could_not_tell_does_not_overrule_a_valid_signature():
    raw = results("mx.example.org; dmarc=temperror\r\n").encode() + signed()
    assert authenticate(raw, ANA, Trust("mx.example.org"), KEYS.get).method == "dkim"
