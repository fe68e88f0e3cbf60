"""Cuts an object from its background."""
