"""One file for each kind of trial. `trials/task.py` tells how to add one."""
