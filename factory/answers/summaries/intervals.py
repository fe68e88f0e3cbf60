"""The mean over observers of their proportions correct, with a 95 % interval that holds for new observers and sources.

1. The trials of one observer are alike, and so are those of one source. The variance of the mean is therefore that with
   the trials clustered by observer, plus that by source, minus that by both, which the first two have each counted.
2. That variance is estimated from few clusters, so Student's t widens it.
3. The interval is Jeffreys's, for as many independent trials as would give that variance. It is thus skewed near
   ceiling, as a proportion is.
4. Near ceiling, a sample often lacks the few sources or observers that would pull the mean down, and its variance is
   then too small as well. So steps 1 to 3 are repeated with a part of one more observer, and then of one more source,
   whose proportion is one half. The final interval spans all three.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv, ndtri, stdtrit

from factory.answers.summaries.tidy import Doubles, Integers, TidyTrials, dense_codes

_TAIL = 0.025
_UNSEEN_CLUSTER = 0.75  # how much of one more observer or source step 4 allows for
_ROUNDING_ERROR = 1e-15  # a variance below this is 0


class Estimate(NamedTuple):
    proportion_correct: float
    low: float
    high: float
    n_observers: int
    n_trials: int


class _Clustering(NamedTuple):
    """The trials clustered in one way, such as by source."""

    variance: float  # of the mean, if the clusters are independent
    n_clusters: float  # unequal clusters count as fewer


class _Sample(NamedTuple):
    """All that an interval depends on."""

    mean: float
    by_observer: _Clustering
    by_source: _Clustering
    by_both: _Clustering
    n_trials: float  # unequally weighted trials count as fewer


def estimate_group(trials: TidyTrials, indices: Integers) -> Estimate:
    return estimate(trials.observer.codes[indices], trials.source.codes[indices], trials.correct[indices])


def estimate(observers: ArrayLike, sources: ArrayLike, correct: ArrayLike) -> Estimate:
    """Each argument has one entry for each trial. Time and memory grow with the number of trials alone."""
    observer = dense_codes(np.asarray(observers))
    source = dense_codes(np.asarray(sources))
    scores = np.asarray(correct, float)
    sample = _describe_sample(observer, source, scores)

    mean, by_observer = _with_unseen_cluster(sample.mean, sample.by_observer)
    with_unseen_observer = sample._replace(mean=mean, by_observer=by_observer)
    mean, by_source = _with_unseen_cluster(sample.mean, sample.by_source)
    with_unseen_source = sample._replace(mean=mean, by_source=by_source)

    # The mean is among the ends because Jeffreys's interval never quite reaches a proportion of 0 or 1.
    ends = [sample.mean, *_interval(sample), *_interval(with_unseen_observer), *_interval(with_unseen_source)]
    return Estimate(sample.mean, min(ends), max(ends), n_observers=int(observer.max()) + 1, n_trials=len(scores))


def _describe_sample(observer: Integers, source: Integers, scores: Doubles) -> _Sample:
    n_trials_of_observer = np.bincount(observer)
    observer_means = np.bincount(observer, weights=scores) / n_trials_of_observer
    mean = float(observer_means.mean())

    # Each observer has the same weight in the mean, however many trials they did. The weights sum to 1.
    weights = 1 / (len(observer_means) * n_trials_of_observer[observer])
    residuals = scores - mean
    observer_and_source = dense_codes(observer * (source.max() + 1) + source)
    return _Sample(
        mean,
        by_observer=_cluster(residuals, weights, observer),
        by_source=_cluster(residuals, weights, source),
        by_both=_cluster(residuals, weights, observer_and_source),
        n_trials=1 / (weights**2).sum(),
    )


def _cluster(residuals: Doubles, weights: Doubles, cluster_of_trial: Integers) -> _Clustering:
    cluster_weights = np.bincount(cluster_of_trial, weights=weights)
    if len(cluster_weights) == 1:
        return _Clustering(variance=0, n_clusters=1)
    cluster_residuals = np.bincount(cluster_of_trial, weights=weights * residuals)
    # For n equal clusters, the divisor gives the usual correction of n / (n - 1).
    variance = (cluster_residuals**2 / (1 - cluster_weights)).sum()
    return _Clustering(float(variance), n_clusters=max(2, 1 / (cluster_weights**2).sum()))


def _with_unseen_cluster(mean: float, clustering: _Clustering) -> tuple[float, _Clustering]:
    """Returns the mean and the clustering as they would be with a part of one more cluster, at one half correct."""
    if clustering.n_clusters == 1:
        return mean, clustering
    n_with_unseen = clustering.n_clusters + _UNSEEN_CLUSTER
    weight = _UNSEEN_CLUSTER / n_with_unseen
    residual = 0.5 - mean
    variance = clustering.variance + weight * residual**2 / n_with_unseen
    return mean + weight * residual, clustering._replace(variance=variance)


def _interval(sample: _Sample) -> tuple[float, float]:
    """Returns Jeffreys's interval for a proportion."""
    n_trials = _n_independent_trials(sample)
    n_right = sample.mean * n_trials
    n_wrong = (1 - sample.mean) * n_trials
    low, high = betaincinv(n_right + 0.5, n_wrong + 0.5, [_TAIL, 1 - _TAIL])
    return float(low), float(high)


def _n_independent_trials(sample: _Sample) -> float:
    """Returns how many independent trials would leave the mean as uncertain as it is."""
    clusterings = sample.by_observer, sample.by_source
    variances = [clustering.variance for clustering in clusterings]
    # By chance, the difference can be less than the variance with one of the clusterings alone.
    variance = max(sum(variances) - sample.by_both.variance, *variances)
    if variance <= _ROUNDING_ERROR:
        return sample.n_trials

    t_quantile = stdtrit(_degrees_of_freedom(variance, clusterings), _TAIL)
    widened_variance = variance * (t_quantile / ndtri(_TAIL)) ** 2
    n_trials = sample.mean * (1 - sample.mean) / widened_variance
    # At worst, each observer and each source is all right or all wrong, and so counts as one trial.
    fewest = 1 / sum(1 / clustering.n_clusters for clustering in clusterings if clustering.n_clusters > 1)
    return min(sample.n_trials, max(fewest, n_trials))


def _degrees_of_freedom(variance: float, clusterings: Sequence[_Clustering]) -> float:
    """Returns Satterthwaite's approximation, but no fewer than the smaller clustering has alone."""
    uncertainty = sum(clustering.variance**2 / max(1, clustering.n_clusters - 1) for clustering in clusterings)
    fewest_clusters = min(clustering.n_clusters for clustering in clusterings if clustering.variance > 0)
    return max(variance**2 / uncertainty, fewest_clusters - 1)
