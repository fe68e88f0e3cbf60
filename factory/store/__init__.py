"""Where results live: a folder or S3, the logs in it, and the catalog that is published from them.

Start with `schema.py`, which describes what an output holds. `tables.py` reads an output, `files.append` adds rows to
it, and `catalog.py` publishes them.
"""
