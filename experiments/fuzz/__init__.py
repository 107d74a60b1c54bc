"""Coverage-guided input for the parsers that read what comes from outside. Each target asserts what must hold."""
