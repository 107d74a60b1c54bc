"""Headers that anyone can send, and that the standard library's parsers do not survive."""

import time

import pytest

from gateway.core.validation import parse_address
from tests.bench import GATEWAY


def test_strangers_deeply_nested_sender_does_not_keep_replies_from_being_read(site):
    run = site.propose()
    sender = "(" * 980 + "a@"
    site.bench.deliver(GATEWAY, f"From: {sender}\r\nTo: {GATEWAY}\r\nSubject: Hi\r\n\r\nHi\r\n".encode())
    assert site.approve(run) == "done"


def test_long_foreign_domain_is_refused_before_it_is_encoded():
    began = time.process_time()
    with pytest.raises(ValueError, match="not a mail address"):
        parse_address("a@" + "".join(map(chr, range(0x4E00, 0x4E00 + 5000))))
    assert time.process_time() - began < 1
