"""A page in which to look at stimuli and choose among them. It works offline.

`page.py` writes it. The other modules query the catalog for its data, and the scripts in `templates/` draw them.
"""
