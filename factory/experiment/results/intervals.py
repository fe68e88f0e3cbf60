"""The mean over observers of their proportions correct, with a 95 % interval that holds for new observers and sources.

Resampling both at once counts the noise of single trials three times, which makes an interval too wide. Resampling
each alone shows how large that part is, and the interval is scaled to hold it once.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

Doubles = NDArray[np.float64]
_RESAMPLES = 2000
_UPPER = 0.975


class Estimate(NamedTuple):
    proportion_correct: float
    low: float
    high: float
    n_observers: int
    n_trials: int


def _wilson(proportion: float, trials: float) -> tuple[float, float]:
    z2 = ndtri(_UPPER) ** 2
    half = np.sqrt(z2 * (proportion * (1 - proportion) + z2 / (4 * trials)) / trials)
    low, high = (proportion + z2 / (2 * trials) + np.array([-half, half])) / (1 + z2 / trials)
    return low, high


def _means(right: Doubles, tried: Doubles, of_observers: Doubles, of_sources: Doubles) -> Doubles:
    """One for each row of weights. An observer who saw none of the sources drawn does not count."""
    counts = of_sources @ tried.T
    weights = of_observers * (counts > 0)
    sums = weights.sum(1)
    return (weights * (of_sources @ right.T) / counts.clip(1e-9)).sum(1)[sums > 0] / sums[sums > 0]


def estimate(observers: Sequence[object], sources: Sequence[object], correct: Sequence[int]) -> Estimate:
    """One entry for each trial."""
    cells = tuple(np.unique(np.array(names, str), return_inverse=True)[1] for names in (observers, sources))
    right, tried = np.zeros((2, cells[0].max() + 1, cells[1].max() + 1))
    np.add.at(right, cells, correct)
    np.add.at(tried, cells, 1)
    mean, counts = float((right.sum(1) / tried.sum(1)).mean()), np.array(tried.shape)
    # However alike observers and sources are, the trials are only so many.
    low, high = _wilson(mean, counts[0] ** 2 / (1 / tried.sum(1)).sum())

    random = np.random.default_rng(0)
    drawn = [random.multinomial(count, np.full(count, 1 / count), _RESAMPLES).astype(float) for count in counts]
    fixed = [np.ones((1, count)) for count in counts]
    both = _means(right, tried, *drawn)
    alone = np.array([_means(right, tried, *weights).var() for weights in ((drawn[0], fixed[1]), (fixed[0], drawn[1]))])
    if both.var() > 1e-12:
        freedom = (counts - 1).clip(1)
        parts = alone * counts / freedom
        noise = max(0, both.var() - alone.sum()) * (counts / freedom).prod() * (counts.min() > 1)
        variance = max(parts.sum() - noise, parts.max(), 1e-12)
        degrees = variance**2 / ((parts**2 / freedom).sum() + noise**2 / freedom.prod())  # Satterthwaite's
        stretch = np.sqrt(variance / both.var()) * stdtrit(max(degrees, freedom.min()), _UPPER) / ndtri(_UPPER)
        ends = mean + stretch * (np.quantile(both, [1 - _UPPER, _UPPER]) - both.mean())
        low, high = min(low, ends[0]), max(high, ends[1])
    return Estimate(mean, max(0.0, float(low)), min(1.0, float(high)), int(counts[0]), len(correct))
