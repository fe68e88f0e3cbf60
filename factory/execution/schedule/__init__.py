"""The driver's side of a run: which worker gets which batch, and when. Start at `scheduler.py`."""
