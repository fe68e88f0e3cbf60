"""Faster forms of a few operations, for CPUs. Nobody needs to read them to understand a model.

Each kernel stands in for a plain PyTorch function, and must equal it up to rounding. Its caller chooses:

    if kernels.can_take(rows):
        return kernels.gram_matrix(rows)
    return plain_gram_matrix(rows)

`__init__.pyi` lists the kernels with their plain functions. It is the whole interface: no other code imports from the
files in here.
"""

import lazy_loader

# A kernel is imported on first use. Numba is slow to load, and a machine with a GPU may not have it.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
