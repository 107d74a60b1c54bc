"""How people are asked and heard. A channel fetches, authenticates, identifies and sends; `route` does the rest."""
