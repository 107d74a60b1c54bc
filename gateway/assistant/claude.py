"""One structured answer from Claude, within a deadline. The SDK takes seconds to import, so it loads on use."""

import json
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TYPE_CHECKING

from gateway.config import secret_in
from gateway.core.errors import ConfigError, GatewayError, Unavailable
from gateway.core.jsontext import Json
from gateway.core.masking import Masker, mask
from gateway.core.settings.assistant import AssistantSettings
from gateway.core.text import one_line
from gateway.core.times import format_duration
from gateway.core.tokens import redact

if TYPE_CHECKING:
    from anthropic import APIError
    from anthropic.types import Message

_FIRST_PAUSE = 0.5
_TRIAL = 20.0  # Seconds for trying the key.
_GLANCE = 0.1  # Seconds between looks at `stop`.


class Stopped(Exception):
    """The caller no longer wants the answer."""


def complete(settings: AssistantSettings, system: str, message: str, schema: Json, stop: threading.Event) -> str:
    """The JSON text of a finished answer. Anything less raises.

    The model gets a numbered mask for each secret, and where it repeats one the secret is put back.
    """
    masker: Masker = Masker(lambda _: f"[secret #{len(masker.found) + 1}]", finish=redact)
    message = json.dumps(masker.value(json.loads(message)), ensure_ascii=False, indent=1)
    answer = _complete(settings, mask(system, guess=False), message, schema, stop)
    for secret, stand_in in masker.found.items():
        answer = answer.replace(stand_in, json.dumps(secret)[1:-1])
    return answer


def _complete(settings: AssistantSettings, system: str, message: str, schema: Json, stop: threading.Event) -> str:
    key = _key(settings)
    import anthropic  # noqa: PLC0415 (library)

    seconds = settings.timeout.total_seconds()
    deadline = time.monotonic() + seconds
    # The SDK's own retries obey any Retry-After, however long.
    with anthropic.Anthropic(api_key=key, base_url=settings.base_url, timeout=seconds, max_retries=0) as client:

        def call() -> "Message":
            return client.messages.create(
                model=settings.model,
                max_tokens=settings.max_tokens,
                system=system,
                messages=[{"role": "user", "content": message}],
                output_config={"format": {"type": "json_schema", "schema": anthropic.transform_schema(schema)}},
            )

        attempt = 0
        while True:
            try:
                return _text(_before(deadline, call, stop))
            except (TimeoutError, anthropic.APITimeoutError):
                late = f"The model did not answer within {format_duration(seconds)}."
                raise Unavailable(f"{late} Try again, or raise assistant.timeout.") from None
            except Unavailable as error:
                failure: GatewayError = error
                pause = 0.0
            except anthropic.APIError as error:
                failure, pause = _explain(error, settings, key), _pause(error, attempt)
            if (
                not isinstance(failure, Unavailable)
                or attempt == settings.retries
                or time.monotonic() + pause > deadline
            ):
                raise failure
            if stop.wait(pause):
                raise Stopped
            attempt += 1


def try_key(settings: AssistantSettings) -> None:
    """Ask for one token, which proves the key, its credit and the model's name. Raises as `complete` does."""
    key = _key(settings)
    import anthropic  # noqa: PLC0415 (library)

    with anthropic.Anthropic(api_key=key, base_url=settings.base_url, timeout=_TRIAL, max_retries=0) as client:
        try:
            client.messages.create(model=settings.model, max_tokens=1, messages=[{"role": "user", "content": "Hi"}])
        except anthropic.APIError as error:
            raise _explain(error, settings, key) from None


def _key(settings: AssistantSettings) -> str:
    key = secret_in(settings.api_key_env).strip()
    if not key:
        raise ConfigError(f"The assistant has no API key. Set {settings.api_key_env}.")
    if not (key.isascii() and key.isprintable()):  # The HTTP library would quote it in its complaint.
        raise ConfigError(f"{settings.api_key_env} holds characters that no API key has. Set it again.")
    return key


def _before(deadline: float, call: "Callable[[], Message]", stop: threading.Event) -> "Message":
    """Make the call in a thread, and give up at the deadline. An HTTP timeout would start afresh with each byte."""
    result: Future[Message] = Future()

    def run() -> None:
        try:
            result.set_result(call())
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, name="claude", daemon=True).start()
    while time.monotonic() < deadline and not wait([result], _GLANCE).done:
        if stop.is_set():
            raise Stopped
    return result.result(0)


def _text(message: "Message") -> str:
    # The SDK hands on whatever came with a 200, such as a proxy's sign-in page.
    match getattr(message, "stop_reason", None):
        case "end_turn":
            return "".join(block.text for block in message.content if block.type == "text")
        case "refusal":
            why = one_line(getattr(message.stop_details, "explanation", None) or "", 300)
            raise GatewayError(f"The model refused the task (refusal). {why}".strip())
        case "max_tokens":
            raise GatewayError("The model's answer was cut off. Ask for less at once, or raise assistant.max_tokens.")
        case "schema_enforcement_failed":
            raise Unavailable("The model's answer did not keep to its form (schema_enforcement_failed). Try again.")
        case None:
            raise ConfigError("The answer did not come from a Messages API. Check assistant.base_url.")
        case other:
            raise GatewayError(f"The model's answer was cut off ({one_line(str(other), 60)}). Ask for less at once.")


def _explain(error: "APIError", settings: AssistantSettings, key: str) -> GatewayError:
    status = getattr(error, "status_code", None)
    if status is None:
        return Unavailable("The model's API cannot be reached. Check the network and assistant.base_url.")
    detail = error.body.get("error") if isinstance(error.body, dict) else None
    said = detail.get("message", "") if isinstance(detail, dict) else ""
    answer = one_line(f"HTTP {status} {said}".replace(key, "[key]"), 300)
    if status in (401, 403):
        return ConfigError(f"The model's API refused the key ({answer}). Check {settings.api_key_env}.")
    if status in (408, 409, 429) or status >= 500:
        trouble = {429: "is limiting our rate", 529: "is overloaded"}.get(status, "is unavailable")
        return Unavailable(f"The model's API {trouble} ({answer}). Try again later.")
    return ConfigError(f"The model's API refused the request ({answer}). Check [assistant] in the config.")


def _pause(error: "APIError", attempt: int) -> float:
    response = getattr(error, "response", None)
    asked = response.headers.get("retry-after", "") if response is not None else ""
    return float(asked) if asked.isdecimal() else _FIRST_PAUSE * 2.0**attempt
