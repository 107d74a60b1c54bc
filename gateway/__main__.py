"""The command as a process. Most live for a third of a second, and would spend a quarter of it tidying memory."""

import atexit
import gc
import os
import sys

_OBJECTS_AT_START = 100_000  # Loading a command makes 60,000 to 90,000, and nearly all of them stay in use.


def main() -> None:
    _put_off_first_collection()
    status: list[int] = []
    atexit.register(_leave, status)  # First, so that it runs last: after the threads, and every library's handler.
    from gateway import cli  # noqa: PLC0415 (typer)

    try:
        cli.main()
    except SystemExit as ending:
        if isinstance(ending.code, int):
            status.append(ending.code)
        raise


def _put_off_first_collection() -> None:
    usual = gc.get_threshold()

    def as_usual(phase: str, info: object) -> None:
        gc.set_threshold(*usual)
        gc.callbacks.remove(as_usual)

    gc.set_threshold(_OBJECTS_AT_START)
    gc.callbacks.append(as_usual)


def _leave(status: list[int]) -> None:
    """Spare Python from taking each module apart. After a crash, or output that cannot be written, it ends as usual."""
    is_the_program = vars(sys.modules["__main__"]).get("main") is main  # Not so if another ran it, with runpy.
    if status and is_the_program:
        try:
            for stream in filter(None, (sys.stdout, sys.stderr)):
                stream.flush()
        except (OSError, ValueError):
            return
        os._exit(status[0])


if __name__ == "__main__":
    main()
