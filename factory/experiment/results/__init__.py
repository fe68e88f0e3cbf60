"""From observers' files to proportions correct."""
