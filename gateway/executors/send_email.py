"""The `send_email` executor."""
