"""Questions about a copy of some runs, such as an export. Nothing is written to it."""

import sqlite3
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from gateway.core.errors import Damaged
from gateway.store import rows
from gateway.store.folder import RunFolder
from gateway.store.index import RUN_ID
from gateway.store.questions import Questions


class Snapshot(Questions):
    def __init__(self, folders: Iterable[Path]) -> None:
        self.index = self
        self._db = sqlite3.connect(":memory:")
        self._db.row_factory = sqlite3.Row
        self._db.executescript(rows.SCHEMA)
        for path in folders:
            try:
                rows.put(self._db, rows.summary(RunFolder(path).read()))
            except (Damaged, LookupError, TypeError, ValueError, AttributeError) as error:
                if RUN_ID.fullmatch(path.name):
                    rows.put_damaged(self._db, path.name, str(error), None, None)

    def query(self, sql: str, values: Sequence[Any] = (), *, may_lag: bool = False) -> list[Any]:
        return self._db.execute(sql, values).fetchall()

    def close(self) -> None:
        self._db.close()
