"""[assistant]: which model drafts, and how far it may go."""

from datetime import timedelta
from typing import Annotated

from pydantic import Field

from gateway.core.settings.types import PrivateUrl, VariableName
from gateway.core.validation import Address, Duration, OneOrMany, PositiveDuration, Strict


class AssistantSettings(Strict):
    model: Annotated[str, Field(min_length=1)] = "claude-sonnet-5-5"
    api_key_env: VariableName = "ANTHROPIC_API_KEY"
    base_url: PrivateUrl | None = None  # Without it, the SDK reads ANTHROPIC_BASE_URL.
    max_tokens: Annotated[int, Field(ge=1)] = 16000
    timeout: PositiveDuration = timedelta(minutes=3)
    retries: Annotated[int, Field(ge=0, le=10)] = 2

    scopes: Annotated[tuple[str, ...], OneOrMany] | None = None
    instructions: str = ""
    rounds: Annotated[int, Field(ge=0)] = 3
    repeat_window: Duration = timedelta(minutes=10)

    ask_address: Address | None = None
    users: Annotated[tuple[str, ...], OneOrMany] = ()
    turns_per_hour: Annotated[int, Field(ge=1)] = 30
