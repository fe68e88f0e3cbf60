"""What models declare of themselves. Nothing here loads PyTorch, so that planning is instant."""
