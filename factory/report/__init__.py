"""A page in which to choose stimuli. It works offline."""
