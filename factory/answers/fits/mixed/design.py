"""The model's design matrix, and the trials summed into binomial cells."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from factory.answers.summaries.tidy import Doubles, Integers, Levels, Tidy
from factory.errors import BadInput

MAX_CONDITIONS = 48
MAX_OFFSETS = 30_000  # observers and sources, times conditions; every draw of each is kept


class Cells(NamedTuple):
    """One entry for each observer, source and condition that have trials."""

    observer: Integers
    source: Integers
    condition: Integers
    n_correct: Doubles
    n_trials: Doubles


class Coding(NamedTuple):
    names: list[str]  # of the coefficients
    matrix: Doubles  # (conditions, coefficients)


@dataclass(frozen=True)
class Design:
    levels: dict[str, list[str]]  # of each column
    observers: list[str]
    sources: list[str]
    cells: Cells

    @property
    def conditions(self) -> list[Levels]:
        return list(itertools.product(*self.levels.values()))

    def coding(self, with_interactions: bool) -> Coding:
        """The intercept is the mean over the conditions, and the other coefficients are contrasts."""
        columns = [name for name, levels in self.levels.items() if len(levels) > 1]
        highest_order = len(columns) if with_interactions else 1
        names, blocks = [], []
        for order in range(highest_order + 1):
            for term in itertools.combinations(columns, order):
                block: NDArray[np.floating] = np.ones((1, 1))
                parts = []
                for column, levels in self.levels.items():
                    if column in term:
                        contrasts = _contrasts(column, levels)
                        block = np.kron(block, contrasts.matrix)
                        parts.append(contrasts.names)
                    else:
                        block = np.kron(block, np.ones((len(levels), 1)))
                blocks.append(block)
                names += [" x ".join(some) or "intercept" for some in itertools.product(*parts)]
        return Coding(names, np.hstack(blocks))


def _contrasts(column: str, levels: Sequence[str]) -> Coding:
    """As in the paper: +1 and -1 for two levels, and successive differences for more."""
    if len(levels) == 2:
        return Coding([f"{column}: ({levels[1]} - {levels[0]}) / 2"], np.array([[-1.0], [1.0]]))
    names = [f"{column}: {later} - {earlier}" for earlier, later in itertools.pairwise(levels)]
    differences = np.diff(np.eye(len(levels)), axis=0)
    return Coding(names, np.linalg.pinv(differences))


def design_of(trials: Tidy, by: Sequence[str]) -> Design:
    levels = {name: trials.factors[name].levels for name in by}
    _check(trials, levels)
    condition = np.zeros(len(trials.correct), np.intp)
    for name in by:
        condition = condition * len(levels[name]) + trials.factors[name].codes
    of_trials = np.stack([trials.observer.codes, trials.source.codes, condition])
    (observer, source, condition), cell_of_trial = np.unique(of_trials, axis=1, return_inverse=True)
    n_correct = np.bincount(cell_of_trial, trials.correct)
    n_trials = np.bincount(cell_of_trial).astype(float)
    cells = Cells(observer, source, condition, n_correct, n_trials)
    return Design(levels, trials.observer.levels, trials.source.levels, cells)


def _check(trials: Tidy, levels: dict[str, list[str]]) -> None:
    for name in "observer", "source":
        if name in levels:
            raise BadInput(f"--fit mixed: the model already has an effect for each {name}; leave it out of --by")
        if len(trials.factors[name].levels) < 2:
            raise BadInput(f"--fit mixed: estimates how {name}s differ, so it needs at least two of them")
    n_conditions = math.prod(map(len, levels.values()))
    if n_conditions > MAX_CONDITIONS:
        raise BadInput(
            f"--fit mixed: --by gives {n_conditions:,} conditions, over the limit of {MAX_CONDITIONS}; "
            "name fewer columns, or choose trials with --where"
        )
    n_members = len(trials.observer.levels) + len(trials.source.levels)
    if n_members * n_conditions > MAX_OFFSETS:
        raise BadInput(
            f"--fit mixed: {n_members:,} observers and sources times {n_conditions} conditions is over the limit of "
            f"{MAX_OFFSETS:,}; name fewer columns in --by, or choose trials with --where"
        )
    present = {values for values, _ in trials.groups(list(levels))}
    for condition in itertools.product(*levels.values()):
        if condition not in present:
            described = " and ".join(f"{name} {value!r}" for name, value in zip(levels, condition, strict=True))
            raise BadInput(
                f"--fit mixed: no trial has {described}, and the model needs every combination; "
                "name other columns in --by, or choose trials with --where"
            )
