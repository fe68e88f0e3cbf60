"""Tensors in, tensors out: the models, the optimizer and the scores."""
