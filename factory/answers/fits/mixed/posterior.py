"""The draws of a fit, and what they predict."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from factory.answers.fits.fit import Fit
from factory.answers.fits.mixed.design import Coding, Design
from factory.answers.summaries.tidy import Doubles


class Posterior(NamedTuple):
    coefficients: Doubles  # (chains, draws, coefficients)
    sds: Doubles  # (chains, draws, 2, coefficients): among the observers, and among the sources
    offsets: NDArray[np.float32]  # (chains, draws, observers + sources, conditions): how far each is off, in logits
    is_divergent: NDArray[np.bool_]  # (chains, draws)

    @property
    def observer_sds(self) -> Doubles:
        return self.sds[:, :, 0]

    @property
    def source_sds(self) -> Doubles:
        return self.sds[:, :, 1]


def pool_chains[Scalar: np.generic](draws: NDArray[Scalar]) -> NDArray[Scalar]:
    """Maps (chains, draws, ...) to (all draws, ...)."""
    return draws.reshape(-1, *draws.shape[2:])


def credible_interval(draws: Doubles) -> dict[str, float]:
    """Returns the columns `median`, `low` and `high`. The last two enclose the central 95 % of the draws."""
    low, median, high = np.quantile(draws, [0.025, 0.5, 0.975])
    return {"median": float(median), "low": float(low), "high": float(high)}


def proportions_by_condition(design: Design, logits: Doubles) -> Iterator[tuple[dict[str, str], Doubles]]:
    """Takes (draws, conditions). Yields each condition's levels by their columns, with its proportion in each draw."""
    for condition, proportions in zip(design.conditions, expit(logits).T, strict=True):
        yield dict(zip(design.levels, condition, strict=True)), proportions


class Prediction:
    """The model's logits, as (draws, conditions). Where no observer or no source is named, it is an average one."""

    def __init__(self, design: Design, coding: Coding, posterior: Posterior) -> None:
        self.design = design
        self.average = pool_chains(posterior.coefficients) @ coding.matrix.T
        offsets = pool_chains(posterior.offsets)
        self._observer_offsets = offsets[:, : len(design.observers)]
        self._source_offsets = offsets[:, len(design.observers) :]

    def of_observer(self, index: int) -> Doubles:
        return self.average + self._observer_offsets[:, index]

    def of_source(self, index: int) -> Doubles:
        return self.average + self._source_offsets[:, index]

    def of_cell(self, index: int) -> Doubles:
        """A binomial cell has one condition, so this returns one logit for each draw."""
        cells = self.design.cells
        condition = cells.condition[index]
        observer_offset = self._observer_offsets[:, cells.observer[index], condition]
        source_offset = self._source_offsets[:, cells.source[index], condition]
        return self.average[:, condition] + observer_offset + source_offset


@dataclass
class MixedFit(Fit):
    prediction: Prediction  # of the full model
