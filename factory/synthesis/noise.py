"""Randomness, drawn on the CPU from the source's pixels, the model's name and the seed."""

import hashlib

import numpy as np


def generator(pixels_digest: bytes, model: str, seed: int, purpose: str) -> np.random.RandomState:
    """NumPy promises that `RandomState`, unlike `Generator`, keeps its streams from release to release."""
    key = hashlib.sha256(pixels_digest + f" {model} {seed} {purpose}".encode()).digest()
    return np.random.RandomState(np.frombuffer(key, "<u4"))
