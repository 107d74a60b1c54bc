"""Telegram, through a bot that is polled."""
