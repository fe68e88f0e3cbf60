"""Picked sets: which stimuli they take, how their images are treated, and what is said of them."""
