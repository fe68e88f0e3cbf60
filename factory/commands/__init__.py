"""The command line. Each command parses, calls a Python function, and prints."""
