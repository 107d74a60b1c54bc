"""Failures that only a door can meet, and every failure's code on the wire."""

from gateway.core.errors import (
    ConfigError,
    Damaged,
    GatewayError,
    NotFound,
    ProposalError,
    RateLimited,
    Unavailable,
    WrongState,
)


class BadKey(ConfigError):
    """The API key is missing, unknown or revoked."""

    code = "bad_key"


class OutOfScope(ProposalError):
    """The API key is not for this scope."""

    code = "out_of_scope"


class TooLarge(ProposalError):
    code = "too_large"


class NotReady(WrongState):
    """The run cannot be claimed just now. Nothing changed."""

    code = "not_ready"


class Unconfirmed(GatewayError):
    """A request went out and no answer came, so it may or may not have taken effect. Look at the run first."""

    code = "unconfirmed"


HTTP_STATUS: dict[type[GatewayError], int] = {
    GatewayError: 400,
    BadKey: 401,
    OutOfScope: 403,
    NotFound: 404,
    WrongState: 409,
    NotReady: 409,
    TooLarge: 413,
    ProposalError: 422,
    RateLimited: 429,
    ConfigError: 500,
    Damaged: 500,
    Unconfirmed: 500,
    Unavailable: 503,
}
BY_CODE = {kind.code: kind for kind in HTTP_STATUS}
