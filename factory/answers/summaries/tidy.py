"""Scored trials as columns of numbers, which is what the summaries, fits and figures work on."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from factory.answers.reading.cells import read_number

Integers = NDArray[np.intp]
Doubles = NDArray[np.float64]
Levels = tuple[str, ...]  # one value of each of several columns


class Factor(NamedTuple):
    """A column, as its distinct values in order and each trial's index into them."""

    levels: list[str]
    codes: Integers

    @classmethod
    def of(cls, values: Iterable[str], order: Callable[[str], Any] | None = None) -> Factor:
        values = list(values)
        levels = sorted(set(values), key=order or natural_order)
        index = {level: code for code, level in enumerate(levels)}
        return cls(levels, np.array([index[value] for value in values], np.intp))


def natural_order(value: str) -> tuple[Any, ...]:
    """Numbers go by their size, and conv2 comes before conv10."""
    number = read_number(value)
    if number is not None:
        return 0, float(number), value
    parts = re.split(r"(\d{1,15}(?:\.\d{1,15})?)", value.casefold())
    return 1, tuple(float(part) if index % 2 else part for index, part in enumerate(parts)), value


@dataclass(frozen=True)
class Tidy:
    factors: dict[str, Factor]  # `observer`, `source` and any others
    correct: NDArray[np.bool_]

    @property
    def observer(self) -> Factor:
        return self.factors["observer"]

    @property
    def source(self) -> Factor:
        return self.factors["source"]

    def groups(self, columns: Sequence[str]) -> Iterator[tuple[Levels, Integers]]:
        """Each combination of values that occurs, in order, with the indices of its trials."""
        factors = [self.factors[name] for name in columns]
        group_of_trial = np.zeros(len(self.correct), np.intp)
        for factor in factors:
            group_of_trial = np.unique(group_of_trial * len(factor.levels) + factor.codes, return_inverse=True)[1]
        in_order = np.argsort(group_of_trial, kind="stable")
        for trials in np.split(in_order, np.cumsum(np.bincount(group_of_trial))[:-1]):
            yield tuple(factor.levels[factor.codes[trials[0]]] for factor in factors), trials

    def observer_means(self, trials: Integers) -> Doubles:
        """The proportion correct of each observer who has any of those trials."""
        observers = np.unique(self.observer.codes[trials], return_inverse=True)[1]
        return np.bincount(observers, self.correct[trials]) / np.bincount(observers)
