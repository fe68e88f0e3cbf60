"""Picked sets. `picking.py` selects stimuli, treats their images, and writes the set's folder and its methods text."""
