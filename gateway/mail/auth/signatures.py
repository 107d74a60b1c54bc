"""What a DKIM signature claims (RFC 6376 section 3.5), before any key is fetched."""

from dataclasses import dataclass

from gateway.core.headers import Headers
from gateway.mail.auth.domains import is_host_name

_ALGORITHMS = ("rsa-sha256", "ed25519-sha256")  # RFC 8301 retires SHA-1.


@dataclass(frozen=True)
class Signature:
    position: int  # among the mail's DKIM-Signature headers
    tags: dict[str, str]

    @property
    def domain(self) -> str:
        return self.tags.get("d", "").lower()

    @property
    def key_name(self) -> str | None:
        name = f"{self.tags.get('s', '')}._domainkey.{self.domain}".lower()
        return name if is_host_name(name) else None

    def weakness(self, tied_by: str) -> str | None:
        """Why this signature, even if it verifies, would not prove that its signer wrote this reply."""
        if "l" in self.tags:
            return "covers only part of the body"
        if self.tags.get("a", "").lower() not in _ALGORITHMS:
            return "uses an unsafe algorithm"
        covered = {"body", *(name.strip() for name in self.tags.get("h", "").lower().split(":"))}
        for name in ("from", tied_by):
            if name not in covered:
                return f"does not cover the {name.title()} header"
        return None


def signatures(headers: Headers) -> list[Signature]:
    return [Signature(position, _tags(value)) for position, value in enumerate(headers.all("dkim-signature"))]


def _tags(value: str) -> dict[str, str]:
    pairs = (tag.partition("=") for tag in value.split(";"))
    return {name.strip(): text.strip() for name, _, text in pairs}
