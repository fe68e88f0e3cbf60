"""Kernels for the steerable pyramid and its pooled statistics."""
