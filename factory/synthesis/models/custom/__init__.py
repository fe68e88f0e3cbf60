"""A metamer of a lab's own PyTorch module."""
