"""Decides which stimuli a set takes: by a condition, by marks from the report, by rank, and in equal numbers."""

from factory.sets.selection.balancing import cell_name as cell_name
