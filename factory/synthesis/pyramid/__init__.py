"""The steerable pyramid, pooling windows, the statistics within them, and their kernels."""
