"""Failures that only a client can meet, and every failure's code on the wire."""

from gateway.core import errors


class BadKey(errors.ConfigError):
    """The API key is missing, unknown or revoked."""

    code = "bad_key"


class OutOfScope(errors.ProposalError):
    """The API key is not for this scope."""

    code = "out_of_scope"


class TooLarge(errors.ProposalError):
    """The request is past a size limit. Send less."""

    code = "too_large"


class NotReady(errors.WrongState):
    """The run cannot be claimed just now. Nothing changed."""

    code = "not_ready"


class Unconfirmed(errors.GatewayError):
    """A request went out and no answer came, so it may or may not have taken effect. Look at the run first."""

    code = "unconfirmed"


HTTP_STATUS: dict[type[errors.GatewayError], int] = {
    errors.GatewayError: 400,
    BadKey: 401,
    OutOfScope: 403,
    errors.NotFound: 404,
    errors.WrongState: 409,
    NotReady: 409,
    TooLarge: 413,
    errors.ProposalError: 422,
    errors.RateLimited: 429,
    errors.ConfigError: 500,
    errors.Damaged: 500,
    Unconfirmed: 500,
    errors.Unavailable: 503,
}
BY_CODE = {kind.code: kind for kind in HTTP_STATUS}
