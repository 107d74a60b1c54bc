"""Any chat, through the user's own bridge: a command sends, and `POST /v1/bridge` hands back."""
