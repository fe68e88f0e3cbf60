"""The mean over observers of their proportions correct, with a 95 % interval that holds for new observers and sources.

Its variance is that of a mean whose trials are clustered both by observer and by source. The interval is the binomial
one for as many independent trials as would give that variance, so it is skewed near ceiling, as a proportion is.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv, ndtri, stdtrit

from factory.answers.summaries.tidy import Doubles, Integers

_TAIL = 0.025
# Near ceiling, the few sources or observers that would pull the mean down are often missing from a sample, whose
# variance is then too small as well. So the interval allows for this much of one more, with a proportion of one half.
_UNSEEN = 0.75


class Estimate(NamedTuple):
    proportion_correct: float
    low: float
    high: float
    n_observers: int
    n_trials: int


class _Clustering(NamedTuple):
    """The trials grouped in one way, such as by source."""

    variance: float  # of the mean, if the groups are independent
    n_groups: float  # unequal groups count as fewer

    def with_unseen(self, mean: float) -> tuple[_Clustering, float]:
        """Also returns how far that moves the mean."""
        if self.n_groups == 1:
            return self, 0
        share = _UNSEEN / (self.n_groups + _UNSEEN)
        added = share * (0.5 - mean) ** 2 / (self.n_groups + _UNSEEN)
        return _Clustering(self.variance + added, self.n_groups), share * (0.5 - mean)


def _indices(names: ArrayLike) -> Integers:
    return np.unique(np.asarray(names), return_inverse=True)[1]


def _clustering(residuals: Doubles, weights: Doubles, groups: Integers) -> _Clustering:
    shares = np.bincount(groups, weights)
    if len(shares) == 1:
        return _Clustering(0, 1)
    sums = np.bincount(groups, weights * residuals)
    return _Clustering(float((sums**2 / (1 - shares)).sum()), max(2, 1 / (shares**2).sum()))


def _interval(mean: float, crossed: list[_Clustering], shared: float, n_trials: float) -> tuple[float, float]:
    """`shared` is the part of the variance that both of the `crossed` clusterings hold."""
    variances = [one.variance for one in crossed]
    variance = max(sum(variances) - shared, *variances)
    if variance > 1e-15:
        # Satterthwaite's degrees of freedom, since the variance is itself estimated from few groups.
        freedom = variance**2 / sum(one.variance**2 / max(1, one.n_groups - 1) for one in crossed)
        freedom = max(freedom, min(one.n_groups for one in crossed if one.variance) - 1)
        widening = (stdtrit(freedom, _TAIL) / ndtri(_TAIL)) ** 2
        # At worst, each observer and each source is all right or all wrong, and so counts as one trial.
        fewest = 1 / sum(1 / one.n_groups for one in crossed if one.n_groups > 1)
        n_trials = min(n_trials, max(fewest, mean * (1 - mean) / (variance * widening)))
    # Jeffreys's interval for a proportion.
    low, high = betaincinv(mean * n_trials + 0.5, (1 - mean) * n_trials + 0.5, [_TAIL, 1 - _TAIL])
    return float(low), float(high)


def estimate(observers: ArrayLike, sources: ArrayLike, correct: ArrayLike) -> Estimate:
    """One entry for each trial. Time and memory grow with the number of trials alone."""
    observer, source = _indices(observers), _indices(sources)
    scores = np.asarray(correct, float)
    trials_of_observer = np.bincount(observer)
    n_observers = len(trials_of_observer)
    mean = float((np.bincount(observer, scores) / trials_of_observer).mean())

    weights = 1 / (n_observers * trials_of_observer[observer])
    residuals = scores - mean
    crossed = [_clustering(residuals, weights, groups) for groups in (observer, source)]
    shared = _clustering(residuals, weights, _indices(observer * (source.max() + 1) + source)).variance
    n_trials = 1 / (weights**2).sum()

    intervals = [_interval(mean, crossed, shared, n_trials)]
    for one, other in crossed, crossed[::-1]:
        widened, shift = one.with_unseen(mean)
        intervals.append(_interval(mean + shift, [widened, other], shared, n_trials))
    lows, highs = zip(*intervals, strict=True)
    return Estimate(mean, min(mean, *lows), max(mean, *highs), n_observers, len(scores))
