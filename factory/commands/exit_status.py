"""The statuses with which a command ends when it does not succeed."""

from enum import IntEnum


class ExitStatus(IntEnum):
    FAILED = 1  # stimuli failed or are damaged, or the store is unavailable
    BAD_INPUT = 2
    # By the shell's convention, these are 128 plus the number of SIGINT and of SIGTERM.
    INTERRUPTED = 130
    TERMINATED = 143
