from gateway.core.eml import texts
from gateway.core.headers import OWN_MARK, Headers

__all__ = ["OWN_MARK", "Headers", "texts"]
