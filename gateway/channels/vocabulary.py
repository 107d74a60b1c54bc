"""The words that replies are read with, on every channel."""

from gateway.core.errors import ConfigError
from gateway.core.settings import Settings
from gateway.replies import Vocabulary, load_vocabulary


def vocabulary_of(settings: Settings) -> Vocabulary:
    try:
        return load_vocabulary(settings.vocabulary)
    except (OSError, ValueError) as error:
        raise ConfigError(f"Cannot use `vocabulary`: {error}") from None
