"""The words that the reader knows."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Vocabulary:
    yes: tuple[str, ...] = ("approve", "approved", "aprobar", "aprobado", "yes", "ok", "sí", "dale", "👍")
    no: tuple[str, ...] = ("reject", "rechazar", "no", "stop", "cancel", "👎")
    change: tuple[str, ...] = ("request changes", "pedir cambios", " but ", " pero ")
    thanks: tuple[str, ...] = ("thanks", "gracias")


def load_vocabulary(extra: Sequence[Path] = ()) -> Vocabulary:
    return Vocabulary()
