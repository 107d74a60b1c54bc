"""Replies as each kind of receiving server leaves them."""

from gateway.mail.auth import authenticate

ANA = "ana@example.com"
PASS = "dmarc=pass header.from=example.com"


def mail(*top, author=ANA):
    fields = (
        *top,
        f"From: {author}",
        "To: gateway@example.org",
        "Subject: Re: Deploy?",
        "In-Reply-To: <1@example.org>",
    )
    return "\r\n".join((*fields, "", "approve", "")).encode()


def results(text):
    return f"Authentication-Results: {text}"


def no_dns(name):
    raise AssertionError(f"DNS was asked for {name}")


def judge(raw, trust, sender=ANA, **options):
    return authenticate(raw, sender, trust, no_dns, **options)
