"""CPU kernels, compiled by Numba. Other devices use PyTorch's own operators."""
