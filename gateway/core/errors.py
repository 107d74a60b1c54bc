"""Failures, sorted by who must act. Each message gives the cause and the remedy, in one or two lines."""


class GatewayError(Exception):
    """Anything the gateway can explain. `code` is stable, for programs."""

    code = "error"


class ConfigError(GatewayError):
    """The operator must fix a setting, a secret or a login."""

    code = "config"


class BrokenConfig(ConfigError):
    """The config file does not load just now. An agent is told that the gateway is unavailable."""

    for_agents = "The gateway's config does not load just now. Its operator must mend it: see `gateway doctor`."


class ProposalError(GatewayError):
    """The agent must fix its proposal."""

    code = "proposal"

    def __init__(self, *message: object, field: str | None = None) -> None:
        super().__init__(*message)
        self.field = field  # The payload's key whose value an executor refuses, if the fault is in just one.


class RateLimited(ProposalError):
    """The agent must slow down."""

    code = "rate_limited"


class NotFound(GatewayError):
    """There is no such run."""

    code = "not_found"


class WrongState(GatewayError):
    """The run is past the point where this could be done, or has not reached it."""

    code = "wrong_state"


class Unavailable(GatewayError):
    """A server cannot be used just now. Nothing happened, and trying again is safe."""

    code = "unavailable"


class Damaged(GatewayError):
    """A run folder contradicts itself. A person must look; the gateway leaves it alone."""

    code = "damaged"


class Undeliverable(GatewayError):
    """The server refused for good. Nothing was sent."""

    code = "undeliverable"


class OutcomeUnknown(GatewayError):
    """The server went silent after the message began. It may have been sent."""

    code = "outcome_unknown"


def told_to_agents(error: BaseException) -> str:
    """An error's text for a model, which must not be led to the config."""
    return BrokenConfig.for_agents if isinstance(error, BrokenConfig) else str(error)
