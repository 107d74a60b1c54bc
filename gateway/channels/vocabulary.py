"""The words that replies are read with, on every channel."""

from gateway.core.errors import ConfigError
from gateway.core.run import Run
from gateway.core.settings import Settings
from gateway.core.verdict import Verdict
from gateway.replies import Vocabulary, load_vocabulary, read_text


def vocabulary_of(settings: Settings, run: Run | None = None) -> Vocabulary:
    """The configured vocabulary, plus those of the run's frozen `yes_phrases` that its scope still has."""
    scope = settings.scopes.get(run.terms.decision_scope) if run else None
    frozen = run.terms.policy.yes_phrases if run else ()
    phrases = [phrase for phrase in frozen if scope and phrase in scope.yes_phrases and can_mean_yes(phrase)]
    try:
        return load_vocabulary(settings.vocabulary, phrases)
    except (OSError, ValueError) as error:
        raise ConfigError(f"Cannot use `vocabulary`: {error}") from None


def can_mean_yes(phrase: str) -> bool:
    """Whether a scope may use the phrase as a yes. "Cancel it" and "wait" stay stops, whatever a scope says."""
    reading = read_text(phrase)
    return reading.verdict is not Verdict.REJECT and reading.reason not in ("empty", "deferral", "changes_button")
