"""Questions about a copy of some runs, such as an export. Nothing is written to it."""

import sqlite3
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from gateway.core.errors import Damaged
from gateway.store.folder import RunFolder
from gateway.store.index import runs_table
from gateway.store.index.database import RUN_ID
from gateway.store.index.queries import Queries


class CopyIndex(Queries):
    def __init__(self, folders: Iterable[Path]) -> None:
        self.index = self
        self._db = sqlite3.connect(":memory:")
        self._db.row_factory = sqlite3.Row
        self._db.executescript(runs_table.SCHEMA)
        for path in folders:
            try:
                runs_table.put(self._db, runs_table.summary(RunFolder(path).read()))
            except (Damaged, LookupError, TypeError, ValueError, AttributeError) as error:
                if RUN_ID.fullmatch(path.name):
                    runs_table.put_damaged(self._db, path.name, str(error), None, None)

    def query(self, sql: str, values: Sequence[Any] = ()) -> list[Any]:
        return self._db.execute(sql, values).fetchall()

    def close(self) -> None:
        self._db.close()
