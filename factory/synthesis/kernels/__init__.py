"""Faster forms of a few operations, for CPUs. Nobody needs to read them to understand a model.

Each kernel stands in for a plain PyTorch function, and must equal it up to rounding. Its caller chooses:

    if kernels.can_take(rows):
        return kernels.gram_matrix(rows)
    return plain_gram_matrix(rows)

`__init__.pyi` lists the kernels with their plain functions. It is the whole interface: no other code imports from the
files in here.

To add a kernel, write its plain function first. Then write the kernel with `toolkit/`, begin its docstring with
"Equals" and that function's name, list it in `__init__.pyi`, and compare the two in tests/synthesis/test_kernels.py.
Kernels check no bounds. To tell whether one is at fault, run with FACTORY_KERNELS=off.
"""

import lazy_loader

# A kernel is imported on first use. Numba is slow to load, and a machine with a GPU may not have it.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
