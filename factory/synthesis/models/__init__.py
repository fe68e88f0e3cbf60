"""One folder for each family of models. Only `registry.py` names them."""
