"""The draws of a fit, and what they predict."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from factory.answers.fits.mixed.design import Coding, Design
from factory.answers.summaries.tidy import Doubles


class Posterior(NamedTuple):
    """Each has the axes (chains, draws, ...)."""

    coefficients: Doubles  # (coefficients)
    sds: Doubles  # (2, coefficients): among observers, and among sources
    offsets: NDArray[np.float32]  # (observers + sources, conditions), in logits
    is_divergent: NDArray[np.bool_]


def pooled[Scalar: np.generic](draws: NDArray[Scalar]) -> NDArray[Scalar]:
    """The chains, one after another."""
    return draws.reshape(-1, *draws.shape[2:])


def credible(draws: Doubles) -> dict[str, float]:
    """The median, and the central 95 % interval."""
    low, median, high = np.quantile(draws, [0.025, 0.5, 0.975])
    return {"median": float(median), "low": float(low), "high": float(high)}


class Prediction:
    """Logits, as (draws, conditions). Where no observer or source is named, it is for an average one."""

    def __init__(self, design: Design, coding: Coding, posterior: Posterior) -> None:
        self.design = design
        self.average = pooled(posterior.coefficients) @ coding.matrix.T
        self._offsets = pooled(posterior.offsets)

    def of_observer(self, index: int) -> Doubles:
        return self.average + self._offsets[:, index]

    def of_source(self, index: int) -> Doubles:
        return self.average + self._offsets[:, len(self.design.observers) + index]

    def of_cell(self, index: int) -> Doubles:
        """One logit for each draw."""
        cells = self.design.cells
        condition = cells.condition[index]
        by_observer = self._offsets[:, cells.observer[index], condition]
        by_source = self._offsets[:, len(self.design.observers) + cells.source[index], condition]
        return self.average[:, condition] + by_observer + by_source
