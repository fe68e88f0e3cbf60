"""Scores typed answers by a rule, and leaves the doubtful ones to a person. Start at `scorer.py`."""
