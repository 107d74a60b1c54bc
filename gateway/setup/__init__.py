"""Getting an installation going, and keeping it so: what `init`, `doctor` and `service` do."""
