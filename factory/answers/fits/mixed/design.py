"""The model's design matrix, and the trials summed into binomial cells."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from factory.answers.summaries.tidy import Doubles, Integers, Levels, TidyTrials
from factory.errors import BadInput

_MOST_CONDITIONS = 48
_MOST_OFFSETS = 30_000  # observers and sources, times conditions; every draw of each is kept in memory


class BinomialCells(NamedTuple):
    """Each array has one entry for each combination of an observer, a source and a condition that has trials."""

    observer: Integers
    source: Integers
    condition: Integers
    n_correct: Doubles
    n_trials: Doubles


class Coding(NamedTuple):
    """How coefficients give the conditions' logits, which are `matrix @ coefficients`."""

    names: list[str]  # of the coefficients
    matrix: Doubles  # (conditions, coefficients)


@dataclass(frozen=True)
class Design:
    levels: dict[str, list[str]]  # of each column of `--by`
    observers: list[str]
    sources: list[str]
    cells: BinomialCells

    @property
    def conditions(self) -> list[Levels]:
        """Every combination of levels, with the last column's changing fastest."""
        return list(itertools.product(*self.levels.values()))

    def coding(self, *, with_interactions: bool) -> Coding:
        """The intercept is the mean over the conditions, and the other coefficients are contrasts."""
        columns = [name for name, levels in self.levels.items() if len(levels) > 1]
        highest_order = len(columns) if with_interactions else 1
        names = []
        matrices = []
        for order in range(highest_order + 1):
            for term in itertools.combinations(columns, order):
                coding = self._coding_of_term(term)
                names += coding.names
                matrices.append(coding.matrix)
        return Coding(names, np.hstack(matrices))

    def _coding_of_term(self, term: Sequence[str]) -> Coding:
        """A term is the intercept if it has no column, a main effect if it has one, and otherwise an interaction."""
        matrix: np.ndarray = np.ones((1, 1))
        contrast_names = []
        for column, levels in self.levels.items():
            if column in term:
                contrasts = _contrasts(column, levels)
                matrix = np.kron(matrix, contrasts.matrix)
                contrast_names.append(contrasts.names)
            else:
                matrix = np.kron(matrix, np.ones((len(levels), 1)))
        if not term:
            return Coding(["intercept"], matrix)
        return Coding([" x ".join(parts) for parts in itertools.product(*contrast_names)], matrix)


def _contrasts(column: str, levels: Sequence[str]) -> Coding:
    """As in the paper, two levels are coded as -1 and +1, and more by their successive differences."""
    if len(levels) == 2:
        return Coding([f"{column}: ({levels[1]} - {levels[0]}) / 2"], np.array([[-1.0], [1.0]]))
    names = [f"{column}: {later} - {earlier}" for earlier, later in itertools.pairwise(levels)]
    # This matrix takes the levels' logits to their differences, so its pseudo-inverse takes the differences back.
    differences = np.diff(np.eye(len(levels)), axis=0)
    return Coding(names, np.linalg.pinv(differences))


def design_of(trials: TidyTrials, by: Sequence[str]) -> Design:
    """Refuses trials that the model cannot be fitted to."""
    levels = {name: trials.factors[name].levels for name in by}
    _check_observers_and_sources(trials, by)
    _check_size(trials, n_conditions=math.prod(len(of_column) for of_column in levels.values()))
    _check_every_condition_has_trials(trials, levels)
    return Design(levels, trials.observer.levels, trials.source.levels, _binomial_cells(trials, by))


def _binomial_cells(trials: TidyTrials, by: Sequence[str]) -> BinomialCells:
    condition_of_trial = np.zeros(len(trials.correct), np.intp)  # its index in `Design.conditions`
    for name in by:
        factor = trials.factors[name]
        condition_of_trial = condition_of_trial * len(factor.levels) + factor.codes
    combinations = np.stack([trials.observer.codes, trials.source.codes, condition_of_trial])
    (observer, source, condition), cell_of_trial = np.unique(combinations, axis=1, return_inverse=True)
    n_correct = np.bincount(cell_of_trial, weights=trials.correct)
    n_trials = np.bincount(cell_of_trial).astype(float)
    return BinomialCells(observer, source, condition, n_correct, n_trials)


def _check_observers_and_sources(trials: TidyTrials, by: Sequence[str]) -> None:
    for name in "observer", "source":
        if name in by:
            raise BadInput(f"--fit mixed: the model already has an effect for each {name}; leave it out of --by")
        if len(trials.factors[name].levels) < 2:
            raise BadInput(f"--fit mixed: the trials have one {name}, and the model needs at least two")


def _check_size(trials: TidyTrials, n_conditions: int) -> None:
    if n_conditions > _MOST_CONDITIONS:
        raise BadInput(
            f"--fit mixed: --by gives {n_conditions:,} conditions, over the limit of {_MOST_CONDITIONS}; "
            "name fewer columns, or choose trials with --where"
        )
    n_observers_and_sources = len(trials.observer.levels) + len(trials.source.levels)
    if n_observers_and_sources * n_conditions > _MOST_OFFSETS:
        raise BadInput(
            f"--fit mixed: {n_observers_and_sources:,} observers and sources times {n_conditions} conditions is over "
            f"the limit of {_MOST_OFFSETS:,}; name fewer columns in --by, or choose trials with --where"
        )


def _check_every_condition_has_trials(trials: TidyTrials, levels: dict[str, list[str]]) -> None:
    with_trials = {condition for condition, _ in trials.groups(list(levels))}
    for condition in itertools.product(*levels.values()):
        if condition not in with_trials:
            described = " and ".join(f"{name} {level!r}" for name, level in zip(levels, condition, strict=True))
            raise BadInput(
                f"--fit mixed: no trial has {described}, and the model needs every combination; "
                "name other columns in --by, or choose trials with --where"
            )
