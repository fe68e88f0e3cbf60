"""The worker's side of a run: it makes a batch and commits it. Start at `worker.py`."""
