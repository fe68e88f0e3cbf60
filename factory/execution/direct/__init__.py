"""Synthesis without a manifest or an output: `synthesize`, `try` and `check`."""
