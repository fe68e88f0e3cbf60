"""A manifest with every source and every model's file identified by its content."""
