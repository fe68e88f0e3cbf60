"""All that knows Ray: starting or joining it (`session.py`), and workers as its actors (`pool.py`)."""
