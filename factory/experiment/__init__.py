"""From a set to an experiment, and from answers to results. Nothing here knows of Ray."""
