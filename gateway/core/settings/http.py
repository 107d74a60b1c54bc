"""[http]."""

from gateway.core.validation import Strict


class HttpSettings(Strict):
    pass
