"""Turns a picked set into trials, and into an experiment that shows them. `task.py` says how to add a kind of trial."""
