"""Listening on the channels that the config has, which may change while the service runs."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from gateway.flow.ports import Context


class Listeners:
    def __init__(self, context: Context, wake: Callable[[], None]) -> None:
        self._context, self._wake, self._lock = context, wake, threading.Lock()
        self._open: dict[str, ExitStack] | None = None  # By channel. None while the service only polls.

    @contextmanager
    def listening(self) -> Iterator[None]:
        self._open = {}
        try:
            self.open_new()
            yield
        finally:
            with self._lock:
                listeners, self._open = self._open, None
            with ExitStack() as closing:
                for listener in listeners.values():
                    closing.push(listener)

    def open_new(self) -> None:
        """Raises if a channel cannot be heard. Call it before anything starts: a stop could be on its way there."""
        with self._lock:
            for channel in self._context.channels:
                if self._open is not None and channel.name not in self._open:
                    (listener := ExitStack()).enter_context(channel.listen(self._wake))
                    self._open[channel.name] = listener

    def close_removed(self) -> None:
        """Never call this in a pass: the listener that it waits for may be the one that runs the pass."""
        with ExitStack() as closing, self._lock:
            listeners = self._open or {}
            for name in listeners.keys() - {channel.name for channel in self._context.channels}:
                closing.push(listeners.pop(name))
