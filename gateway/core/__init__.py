"""Plans, states, checks and settings. Nothing in this package does I/O."""
