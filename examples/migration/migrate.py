#!/usr/bin/env python3
"""Apply SQL to an SQLite database, whole or not at all. With --preview, try it on a copy and say what it did there."""

import argparse
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

# The first two could write to other files, and the last could commit half of the migration.
FORBIDDEN = (sqlite3.SQLITE_ATTACH, sqlite3.SQLITE_PRAGMA, sqlite3.SQLITE_TRANSACTION)


def statements(sql):
    statement = ""
    for piece in sql.split(";"):
        if sqlite3.complete_statement(statement := f"{statement}{piece};"):
            yield statement
            statement = ""
    yield statement


def tables(database):
    names = database.execute("SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY name").fetchall()
    quoted = {name: name.replace('"', '""') for (name,) in names}
    return {name: database.execute(f'SELECT count(*) FROM "{quoted[name]}"').fetchone()[0] for name in quoted}


def migrate(database, sql):
    database.execute("BEGIN IMMEDIATE")
    database.set_authorizer(lambda action, *_: sqlite3.SQLITE_DENY if action in FORBIDDEN else sqlite3.SQLITE_OK)
    for statement in statements(sql):
        before, changes = tables(database), database.total_changes
        database.execute(statement).fetchall()
        if statement.strip("; \n"):
            print(" ".join(statement.split()))
        if changed := database.total_changes - changes:
            print(f"    rows changed: {changed}")
        for name in sorted(before.keys() - tables(database).keys()):
            print(f"    rows that were in {name}: {before[name]}")
    database.set_authorizer(lambda *_: sqlite3.SQLITE_OK)
    database.execute("COMMIT")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--preview", action="store_true")
    parser.add_argument("database", type=Path)
    parser.add_argument("migration", type=Path)
    given = parser.parse_args()
    uri = f"{given.database.resolve().as_uri()}?mode={'ro' if given.preview else 'rw'}"
    with closing(sqlite3.connect(uri, uri=True, isolation_level=None)) as database:
        if not given.preview:
            return migrate(database, given.migration.read_text())
        with closing(sqlite3.connect("", isolation_level=None)) as copy:
            database.backup(copy)
            return migrate(copy, given.migration.read_text())


if __name__ == "__main__":
    try:
        main()
    except sqlite3.Error as error:
        sys.exit(f"Nothing was changed: {error}.")
