"""The command line. Each command parses its options, calls a Python function, and prints. Start at app.py."""
