"""`serve` and `poll`: the loop, its workers, and its health."""
