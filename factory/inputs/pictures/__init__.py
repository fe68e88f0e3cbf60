"""Pictures: decoding files, and preparing the frame that a model analyzes.

A prepared picture decides its stimuli. So any change to what this folder produces, even to one threshold of a cut-out,
raises the revision of every model, as `CLEANER_SOURCES` in `synthesis/settings/changes.py` did.
"""
