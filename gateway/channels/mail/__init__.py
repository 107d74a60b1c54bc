"""Asking by mail, and hearing the replies."""
