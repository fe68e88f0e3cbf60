"""All that knows Ray: its session, and workers as its actors."""
