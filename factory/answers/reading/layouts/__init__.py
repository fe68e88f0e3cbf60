"""A file for each program whose answers can be read. `registry.py` lists them, and says how to add one."""
