"""Pretrained networks, their weights and their kernels."""
