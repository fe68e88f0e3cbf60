"""What a manifest still asks of its output, and what that will cost. Start at `planning.py`."""
