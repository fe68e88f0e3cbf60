"""The figures of `factory results`."""
