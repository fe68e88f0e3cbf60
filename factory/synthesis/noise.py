"""Randomness, drawn on the CPU from the source's pixels, the model's name and the seed."""

import hashlib

import numpy as np


def generator(pixels_digest: bytes, model: str, seed: int, purpose: str) -> np.random.RandomState:
    """The random numbers of one stimulus. Each `purpose`, such as "start" or "scores", has a stream of its own.

    The parameters are not part of the key, so all variants of a sweep start from the same noise.
    """
    # NumPy promises that `RandomState`, unlike `Generator`, keeps its streams from release to release.
    key = hashlib.sha256(pixels_digest + f" {model} {seed} {purpose}".encode()).digest()
    return np.random.RandomState(np.frombuffer(key, "<u4"))
