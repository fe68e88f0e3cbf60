"""From a manifest to committed stimuli: the plan, the workers and their scheduler."""
