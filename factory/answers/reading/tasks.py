"""The tasks of the factory's own runners, as far as reading their answers needs to know them."""

from typing import NamedTuple


class ForcedChoice(NamedTuple):
    key_column: str  # the column of trials.csv that has the right response
    n_choices: int  # The responses are numbered from 1, and chance is one in so many.
    design_columns: tuple[str, ...]  # further columns of trials.csv, which `--by` can name
    runner_columns: tuple[str, ...]  # what only this task's runners record, and responses.csv keeps


FORCED_CHOICE_TASKS = {
    "oddity": ForcedChoice("oddball_position", 3, design_columns=("oddball",), runner_columns=("shown_gap_degrees",)),
    "abx": ForcedChoice(
        "x_matches", 2, design_columns=("against", "first"), runner_columns=("shown_a_ms", "shown_b_ms")
    ),
}
TASKS = ("naming", *FORCED_CHOICE_TASKS)
