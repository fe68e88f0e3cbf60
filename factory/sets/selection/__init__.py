"""Decides which stimuli a set takes: by a condition, by marks from the report, by rank, and in equal numbers."""
