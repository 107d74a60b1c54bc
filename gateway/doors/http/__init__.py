"""The ports that `serve` can open: the agents' API, and the chat card's webhook."""
