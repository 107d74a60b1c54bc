"""[whatsapp]."""

from gateway.core.validation import Strict


class WhatsAppSettings(Strict):
    pass
