"""Finds the trials in files of answers. Start at `reader.py`."""
