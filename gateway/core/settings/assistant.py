"""[assistant]."""

from gateway.core.validation import Strict


class AssistantSettings(Strict):
    pass
