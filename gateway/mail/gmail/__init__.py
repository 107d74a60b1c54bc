"""Gmail through its API, and its labels through IMAP. Nothing is imported here: Google's client is slow to load."""
