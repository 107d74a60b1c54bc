"""`make fuzz ARGS=TARGET`: coverage-guided input for one of our parsers. A finding is written to crash-*.

Further arguments go to libFuzzer, such as -max_total_time=60, or a crash file to try again.
"""

import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["gateway"]):
    from gateway.core.errors import ProposalError
    from gateway.mail.auth.results import Results
    from gateway.mail.auth.trust import Unproven
    from gateway.replies import load_vocabulary, read_reply
    from gateway.replies.choices import read_choices
    from tests.replies.clients import request
    from tests.send_email.test_html import BUTTON, stays_in_its_frame


def reader(data: bytes) -> None:
    reading = read_reply(data, [request()])
    reading.words.encode()  # A lone surrogate would crash whoever stores the words.
    assert reading.reason


def results(data: bytes) -> None:
    text = data.decode("utf-8", "replace")
    with suppress(Unproven):
        assert len(Results.parse(text).clauses) <= text.count(";") + 1


def sanitiser(data: bytes) -> None:
    html = data.decode("utf-8", "replace")
    with suppress(ProposalError):
        assert stays_in_its_frame(html)


def choices(data: bytes) -> None:
    text = data.decode("utf-8", "replace")
    chosen = read_choices(text, 3, load_vocabulary())
    assert chosen.named <= {1, 2, 3} and not chosen.approve & chosen.reject
    assert not read_choices(f"{text} but not yet", 3, load_vocabulary()).approve


CASES = Path(__file__).parents[1] / "tests" / "replies" / "cases"
TARGETS: dict[str, tuple[Callable[[bytes], None], list[bytes]]] = {
    "reader": (reader, [path.read_bytes() for path in sorted(CASES.glob("*.eml"))]),
    "results": (results, [b'mx.example.org; dkim=pass (a "b") header.d=example.com; spf=pass smtp.mailfrom="a"@b']),
    "sanitiser": (sanitiser, [BUTTON.encode(), b'<table bgcolor="#000"><tr><td><p><img src="https://a/b"><li><svg>']),
    "choices": (choices, [b"approve 1 and 3, reject 2", b"aprobar 1-3, gracias", b"todos", b"1 y 3 ok"]),
}


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1] not in TARGETS:
        raise SystemExit(f"Name a target: {', '.join(TARGETS)}.")
    target, seeds = TARGETS[sys.argv[1]]
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(seeds):
            (Path(corpus) / str(number)).write_bytes(seed)
        inputs = [] if any(Path(argument).is_file() for argument in sys.argv[2:]) else [corpus]
        limits = ["-max_total_time=600", "-timeout=10", "-max_len=8192"]
        atheris.Setup([sys.argv[0], *limits, *sys.argv[2:], *inputs], target)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
