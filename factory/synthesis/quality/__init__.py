"""Judges a finished stimulus: whether it failed, and how like its original it is."""
