"""The index: a SQLite cache of the run folders and the record. Losing it costs only the time to rebuild it."""
