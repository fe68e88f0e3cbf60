"""A folder for each model that `--fit` names. `registry.py` lists them, and says how to add one."""
