"""Scored trials as arrays, which is what the summaries, fits and figures compute with."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from factory.answers.reading.cells import read_number

Integers = NDArray[np.intp]
Doubles = NDArray[np.float64]
Levels = tuple[str, ...]  # one value of each of several columns
SortKey = tuple[object, ...]

_NUMBER_IN_TEXT = re.compile(r"(\d{1,15}(?:\.\d{1,15})?)")


def natural_order(value: str) -> SortKey:
    """A key for sorting. Numbers come first and go by their size, and conv2 comes before conv10."""
    number = read_number(value)
    if number is not None:
        return 0, float(number), value
    parts = _NUMBER_IN_TEXT.split(value.casefold())  # text and numbers take turns
    return 1, tuple(float(part) if index % 2 == 1 else part for index, part in enumerate(parts)), value


def dense_codes(values: np.ndarray) -> Integers:
    """Numbers the distinct values from 0, in their order, and returns the number of each entry."""
    _, codes = np.unique(values, return_inverse=True)
    return codes


class Factor(NamedTuple):
    """A column, held like a factor in R."""

    levels: list[str]  # its distinct values, in order
    codes: Integers  # for each trial, the index of its level

    @classmethod
    def of(cls, values: Iterable[str], order: Callable[[str], SortKey] = natural_order) -> Factor:
        values = list(values)
        levels = sorted(set(values), key=order)
        code_of_level = {level: code for code, level in enumerate(levels)}
        return cls(levels, np.array([code_of_level[value] for value in values], np.intp))


@dataclass(frozen=True)
class TidyTrials:
    factors: dict[str, Factor]  # `observer`, `source` and any others
    correct: NDArray[np.bool_]  # one entry for each trial

    @property
    def observer(self) -> Factor:
        return self.factors["observer"]

    @property
    def source(self) -> Factor:
        return self.factors["source"]

    def groups(self, columns: Sequence[str]) -> Iterator[tuple[Levels, Integers]]:
        """Yields each combination of these columns' levels that occurs, in order, with the indices of its trials."""
        factors = [self.factors[name] for name in columns]
        group_of_trial = np.zeros(len(self.correct), np.intp)
        for factor in factors:
            # Numbering the groups anew after each column keeps the numbers from overflowing.
            group_of_trial = dense_codes(group_of_trial * len(factor.levels) + factor.codes)
        sorted_by_group = np.argsort(group_of_trial, kind="stable")
        group_ends = np.cumsum(np.bincount(group_of_trial))
        for indices in np.split(sorted_by_group, group_ends[:-1]):
            first = indices[0]
            yield tuple(factor.levels[factor.codes[first]] for factor in factors), indices

    def observer_means(self, indices: Integers) -> Doubles:
        """Returns the proportion correct in those trials, for each observer who has any of them."""
        observers = dense_codes(self.observer.codes[indices])
        return np.bincount(observers, weights=self.correct[indices]) / np.bincount(observers)
