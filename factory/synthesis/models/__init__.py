"""One file of mathematics for each family of models."""
