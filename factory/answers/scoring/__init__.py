"""Scores typed answers: `spelling.py` has the rule, and `doubts.py` leaves the rest to a person."""
