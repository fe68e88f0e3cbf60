"""The descent: the optimizer, the recipes that steer it, and the targets that it aims at."""
