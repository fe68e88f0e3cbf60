"""Counts each trial once, however many files have it. Start at `merger.py`."""
