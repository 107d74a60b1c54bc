"""Locks that hold across threads and processes, and that the kernel frees when their holder dies.

They are `flock`s on files and folders that exist anyway, so a run folder holds nothing but evidence.

Take them in this order. Any may be skipped.

1. The assistant's (a conversation, a turn's audience, a worker, a task), and a scope's `preview`. Inside a task's lock
   comes either that of its turn's record, or those below.
2. `inbox`, while channels are read and runs are held or claimed. Were claims outside it, one service could start a run
   on a yes that another had just stored, with the "wait, no" still in its batch.
3. One kind of work: `propose`, `pause`, `witness`, digests, sending.
4. The index, while a query catches up with the journal or the record is appended to.
5. A run's folder, for moments. Inside it, wait for no network and ask the index nothing: the index takes run locks.

A run's worker lock stands outside this order. It is held from the claim to the result, and is only ever tried.
"""

import fcntl
import os
from pathlib import Path
from typing import Self


class Lock:
    def __init__(self, path: Path | str, *, shared: bool = False, wait: bool = True) -> None:
        """Take the lock. Without `wait`, raise BlockingIOError if someone else has it."""
        self.descriptor = os.open(path, os.O_RDONLY)
        try:
            fcntl.flock(self.descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
        except BaseException:
            os.close(self.descriptor)
            raise

    @classmethod
    def if_free(cls, path: Path | str) -> Self | None:
        try:
            return cls(path, wait=False)
        except BlockingIOError:
            return None

    def release(self) -> None:
        if self.descriptor >= 0:
            # Closing alone would leave it held by any child process that has a copy of the descriptor.
            fcntl.flock(self.descriptor, fcntl.LOCK_UN)
            os.close(self.descriptor)
            self.descriptor = -1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()
