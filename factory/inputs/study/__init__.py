"""A study is a manifest with every source and every model's file identified by its content. Start at building.py."""
