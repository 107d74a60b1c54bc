"""What every step needs. `gateway.app` builds it from the config."""

from collections.abc import Callable, Sequence
from typing import Protocol

from gateway.core.jsontext import Json
from gateway.core.plan import ExecutorKind
from gateway.core.run import Notice, Run
from gateway.core.settings import Settings
from gateway.executors.ports import Executor
from gateway.flow.backoff import Patience
from gateway.mail.ports import Mailbox, Transport
from gateway.store.folder import RunFolder
from gateway.store.runs import Store


class Channel(Protocol):
    """A way to tell people, beside mail. One that fails holds up nothing else."""

    @property
    def name(self) -> str: ...

    def carries(self, run: Run, kind: str) -> bool:
        """Whether notices of this kind go out here too."""

    def deliver(self, folder: RunFolder, run: Run, notice: Notice) -> Json:
        """Send it, and return what the log should keep.

        Unavailable means "try again later". Any other GatewayError drops the notice on this channel.
        """


class Context(Protocol):
    @property
    def settings(self) -> Settings: ...

    @property
    def store(self) -> Store: ...

    @property
    def mailbox(self) -> Mailbox: ...

    @property
    def transport(self) -> Transport: ...

    @property
    def channels(self) -> Sequence[Channel]: ...

    @property
    def sources(self) -> Sequence[Callable[[], None]]:
        """Each submits the replies that wait on a channel other than mail. They are part of reading to the end."""

    @property
    def key_lookup(self) -> Callable[[str], str | None]: ...

    @property
    def patience(self) -> Patience: ...

    def executor(self, kind: ExecutorKind) -> Executor: ...
