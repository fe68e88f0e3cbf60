"""The steps of `verify` and `remove`, which are the commands that mend an output or delete from it."""
