"""[assistant]: which model drafts, and how far it may go."""

from datetime import timedelta
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import Field, field_validator

from gateway.core.settings.types import is_loopback
from gateway.core.validation import Duration, OneOrMany, PositiveDuration, Strict


class AssistantSettings(Strict):
    model: Annotated[str, Field(min_length=1)] = "claude-sonnet-5-5"
    api_key_env: Annotated[str, Field(min_length=1)] = "ANTHROPIC_API_KEY"
    base_url: str | None = None  # Without it, the SDK reads ANTHROPIC_BASE_URL.
    max_tokens: Annotated[int, Field(ge=1)] = 16000
    timeout: PositiveDuration = timedelta(minutes=3)
    retries: Annotated[int, Field(ge=0, le=10)] = 2

    scopes: Annotated[tuple[str, ...], OneOrMany] | None = None
    instructions: str = ""
    rounds: Annotated[int, Field(ge=0)] = 3
    repeat_window: Duration = timedelta(minutes=10)

    @field_validator("api_key_env")
    @classmethod
    def _names_a_variable(cls, name: str) -> str:
        if not name.isidentifier():
            raise ValueError("write the name of the variable that holds the key, not the key")
        return name

    @field_validator("base_url")
    @classmethod
    def _keeps_the_key_private(cls, url: str) -> str:
        parts = urlsplit(url)
        if not parts.hostname or not (
            parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.hostname))
        ):
            raise ValueError("write an https:// address; http:// is only for this machine")
        return url
