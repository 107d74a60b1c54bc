"""`make fuzz ARGS=TARGET`: ten minutes of input for one target. A finding is written to crash-*.

With --keep-going the run does not end at a finding, and reports each kind once. Further arguments go to libFuzzer, such
as -max_total_time=60, or a crash file to try again.
"""

import hashlib
import logging
import sys
import tempfile
import traceback
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from random import Random

import atheris

from experiments.fuzz.target import Target, with_other_value

MODULES = {
    "reader": "replies",
    "choices": "replies",
    "words": "replies",
    "results": "mails",
    "sanitiser": "mails",
    "whole": "mails",
    "shell": "commands",
    "masking": "secrets",
    "documents": "documents",
    "evidence": "evidence",
}
# The phrase index takes the same few branches for any word, and counting them takes most of the reader's time.
UNCOUNTED = ["gateway.replies.phrases", "gateway.replies.vocabulary"]


def keeping_going(check: Callable[[bytes], None]) -> Callable[[bytes], None]:
    seen: set[tuple[type, str, int | None]] = set()

    def checked(data: bytes) -> None:
        try:
            check(data)
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            if (kind := (type(error), place.filename, place.lineno)) not in seen:
                seen.add(kind)
                (file := Path(f"crash-{hashlib.sha1(data).hexdigest()}")).write_bytes(data)
                print(f"FINDING in {file}\n{traceback.format_exc(-4)[-2000:]}", file=sys.stderr)

    return checked


def mutate_json(data: bytes, most: int, seed: int) -> bytes:
    random = Random(seed)
    changed = with_other_value(data, random) if random.random() < 0.6 else None
    return changed[:most] if changed else atheris.Mutate(data, most)


def main() -> None:
    if len(sys.argv) < 2 or (name := sys.argv[1]) not in MODULES:
        raise SystemExit(f"Name a target: {', '.join(MODULES)}.")
    with atheris.instrument_imports(include=["gateway"], exclude=UNCOUNTED):
        module = import_module(f"experiments.fuzz.{MODULES[name]}")
    logging.disable(logging.WARNING)
    arguments = [argument for argument in sys.argv[2:] if argument != "--keep-going"]
    with tempfile.TemporaryDirectory() as folder:
        (corpus := Path(folder, "corpus")).mkdir()
        (scratch := Path(folder, "scratch")).mkdir()
        target: Target = getattr(module, name)(scratch.resolve())
        for number, seed in enumerate(target.seeds):
            (corpus / str(number)).write_bytes(seed)
        inputs = [] if any(Path(argument).is_file() for argument in arguments) else [str(corpus)]
        limits = ["-max_total_time=600", "-timeout=20", f"-max_len={target.longest}"]
        check = keeping_going(target.check) if "--keep-going" in sys.argv else target.check
        mutator = {"custom_mutator": mutate_json} if target.is_json else {}
        atheris.Setup([sys.argv[0], *limits, *arguments, *inputs], check, **mutator)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
