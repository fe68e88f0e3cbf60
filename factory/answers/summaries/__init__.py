"""Proportions correct, their intervals, and the tables that hold them. Start at `tables.py`."""
