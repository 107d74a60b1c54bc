"""[assistant]: which model drafts, and how far it may go."""

from datetime import timedelta
from typing import Annotated

from pydantic import Field

from gateway.core.settings.types import PrivateUrl, VariableName
from gateway.core.validation import Address, Duration, OneOrMany, PositiveDuration, Strict


class AssistantSettings(Strict):
    model: Annotated[str, Field(min_length=1)] = "claude-sonnet-5-5"
    """Any model with structured output."""
    api_key_env: VariableName = "ANTHROPIC_API_KEY"
    """Holds the API key."""
    base_url: PrivateUrl | None = None
    """Where the Messages API is. Without it: `ANTHROPIC_BASE_URL`, or else Anthropic's."""
    max_tokens: Annotated[int, Field(ge=1)] = 16000
    """The longest answer."""
    timeout: PositiveDuration = timedelta(minutes=3)
    """For one answer, retries included."""
    retries: Annotated[int, Field(ge=0, le=10)] = 2
    """Further attempts after an overload, a rate limit or a lost connection."""

    scopes: Annotated[tuple[str, ...], OneOrMany] | None = None
    """Where it may propose. Without it, in every scope that it can use."""
    instructions: str = ""
    """Added to the prompt, such as `"Sign as Gabriel."`"""
    rounds: Annotated[int, Field(ge=0)] = 3
    """Redrafts for one task; `0` for none."""
    repeat_window: Duration = timedelta(minutes=10)
    """For how long the same request counts as a repeat."""

    ask_address: Address | None = None
    """Where `users` write to it. Without it, it takes no requests by mail."""
    users: Annotated[tuple[str, ...], OneOrMany] = ()
    """The people, groups or addresses that may ask it."""
    turns_per_hour: Annotated[int, Field(ge=1)] = 30
    """Requests that each user may make. The first one past it is told so, and the rest are dropped."""
