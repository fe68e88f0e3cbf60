"""Cuts an object from its background. Start at `cut_out` in separating.py."""
