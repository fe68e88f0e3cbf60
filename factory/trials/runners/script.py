"""All that either runner is told: the settings, each observer's trials, and the words between them.

A list is divided into runs. A run is the stretch of trials between two screens of text.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import groupby
from typing import NamedTuple

from factory.store.sql.database import Row
from factory.trials.experiment import Experiment, Trial
from factory.trials.procedure import AFTER_BREAK_MS, PAUSE_MS, TRIALS_BETWEEN_BREAKS, Procedure
from factory.wording import counted

_DARKEST_UNDER_BLACK_TEXT = 118  # from this gray level on, black has more contrast than white


class Run(NamedTuple):
    """The runners read these fields by name. Positions count from 0, over all trials of a list."""

    start: int
    stop: int
    score_from: int  # where its block or its round of practice began; the proportion correct is counted from there
    block: int | None  # None if the task has no blocks
    is_practice: bool
    duration_ms: int | None
    text: list[str]  # the paragraphs before it: a heading, and then any reminders


@dataclass(frozen=True)
class Script:
    name: str  # of the experiment
    experiment: Experiment
    procedure: Procedure

    def settings(self) -> Row:
        experiment = self.experiment
        task = experiment.task
        lists = experiment.trials_by_list()
        distance_cm = self.procedure.distance_cm
        seating = f"Please sit {distance_cm:g} cm ({distance_cm / 2.54:.0f} inches) from the screen."
        for_every_task = {
            "experiment": self.name,
            "lists": len(lists),
            "background": experiment.background,
            "ink": "black" if experiment.background >= _DARKEST_UNDER_BLACK_TEXT else "white",
            "pause_ms": PAUSE_MS,
            "after_break_ms": AFTER_BREAK_MS,
            "is_scored": task.is_scored,
            "overview": self._overview(lists[1]),
            "instructions": [seating, *task.instructions(self.procedure)],
            "keys": task.keys,
        }
        return asdict(self.procedure) | for_every_task | task.runner_settings(experiment, self.procedure)

    def lists(self) -> Iterator[tuple[int, Row]]:
        """Yields each list's number, with its `trials` and the `runs` that divide them."""
        for number, trials in self.experiment.trials_by_list().items():
            runs = [run._asdict() for run in self._runs(trials)]
            for_runner = [{"trial": trial.row["trial"]} | trial.for_runner for trial in trials]
            yield number, {"runs": runs, "trials": for_runner}

    def _overview(self, trials: Sequence[Trial]) -> str:
        total_ms = sum(PAUSE_MS + self.experiment.task.trial_ms(self.procedure, trial.row) for trial in trials)
        minutes = 1 + math.ceil(total_ms / 60_000)  # one minute is for reading
        return f"This task has {len(trials):,} short trials in all, and takes about {minutes:,} minutes without breaks."

    def _runs(self, trials: Sequence[Trial]) -> Iterator[Run]:
        """Each block and each round of practice begins a run, and so does each break within one."""
        task = self.experiment.task
        n_real = sum(1 for trial in trials if not trial.is_practice)
        for block in _blocks(trials):
            for start in range(block.start, block.stop, TRIALS_BETWEEN_BREAKS):
                row = trials[start].row
                is_practice = trials[start].is_practice
                if is_practice:
                    heading = f"Next is practice, which does not count. It has {counted(block.stop - start, 'trial')}."
                elif start == block.start:
                    heading = task.block_heading(self.procedure, row.get("block"), len(block))
                else:
                    heading = f"You have done {row['trial'] - 1:,} of {n_real:,} trials. Take a break if you like."
                yield Run(
                    start=start,
                    stop=min(start + TRIALS_BETWEEN_BREAKS, block.stop),
                    score_from=block.start,
                    block=row.get("block"),
                    is_practice=is_practice,
                    duration_ms=row.get("duration_ms"),
                    text=[heading, *task.reminders(row)],
                )


def _blocks(trials: Sequence[Trial]) -> Iterator[range]:
    """Yields the positions of the trials of each block, and of each round of practice."""
    start = 0
    for _, members in groupby(trials, key=lambda trial: (trial.row.get("block"), trial.is_practice)):
        stop = start + len(list(members))
        yield range(start, stop)
        start = stop


def seconds(duration_ms: int) -> str:
    """Words a duration for observers, as in "0.2 seconds"."""
    if duration_ms == 1000:
        return "1 second"
    return f"{duration_ms / 1000:g} seconds"
