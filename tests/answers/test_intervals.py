"""In simulated studies, the intervals hold for new observers and new sources."""

from typing import NamedTuple

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import ttest_1samp

from factory.answers.summaries.intervals import estimate


class Study(NamedTuple):
    """The mean and the SDs are in logits."""

    n_observers: int = 12
    n_sources: int = 12
    repeats: int = 5
    mean: float = 0.4
    observer_sd: float = 0.5
    source_sd: float = 0
    share_seen: float = 1  # of the sources, by each observer


def simulate_once(study, rng):
    of_observers = rng.normal(0, study.observer_sd, (study.n_observers, 1))
    of_sources = rng.normal(0, study.source_sd, study.n_sources)
    logits = study.mean + of_observers + of_sources
    is_seen = rng.random(logits.shape) < study.share_seen
    observers, sources = np.repeat(np.nonzero(is_seen), study.repeats, axis=1)
    correct = rng.random(len(observers)) < expit(logits[observers, sources])
    return estimate(observers, sources, correct)


def coverage_and_width(study):
    """Returns how often the interval covers the truth, and its width over that of the estimates' own central 95 %."""
    rng = np.random.default_rng(0)
    total_sd = np.hypot(study.observer_sd, study.source_sd)
    truth = expit(study.mean + total_sd * rng.standard_normal(10**6)).mean()
    estimates = [simulate_once(study, rng) for _ in range(600)]
    coverage = np.mean([each.low <= truth <= each.high for each in estimates])
    mean_width = np.mean([each.high - each.low for each in estimates])
    needed_width = 2 * 1.96 * np.std([each.proportion_correct for each in estimates])
    return coverage, mean_width / needed_width


@pytest.mark.parametrize(
    "study",
    [
        Study(observer_sd=0.4, source_sd=0.8),
        Study(observer_sd=0, source_sd=0),
        Study(n_observers=5, n_sources=30, repeats=2, observer_sd=0.7, source_sd=0.2),
        Study(n_observers=20, n_sources=20, repeats=1, observer_sd=0.4, source_sd=0.6, share_seen=0.4),
        Study(n_sources=1, repeats=9, observer_sd=0.6),
        Study(observer_sd=0.3, source_sd=2),
    ],
)
def test_intervals_cover_the_truth_about_95_times_in_100(study):
    coverage, _ = coverage_and_width(study)
    assert 0.94 <= coverage <= 0.99


@pytest.mark.parametrize(
    "study",
    [
        Study(mean=3, source_sd=1.5),
        Study(mean=4, source_sd=2),
        Study(n_observers=30, n_sources=40, repeats=2, mean=-3, source_sd=1.5),
    ],
)
def test_intervals_hold_near_ceiling_and_floor_with_unlike_sources(study):
    coverage, width = coverage_and_width(study)
    assert coverage >= 0.95
    assert width < 1.7


def test_with_one_source_and_many_trials_it_is_close_to_students_interval_over_observers():
    n_right = np.array([450, 480, 500, 510, 560])  # of 1,000 trials each
    observers = np.repeat(range(5), 1000)
    correct = np.concatenate([np.arange(1000) < n for n in n_right])
    interval = estimate(observers, np.zeros(5000), correct)
    expected = ttest_1samp(n_right / 1000, 0).confidence_interval()
    assert (interval.low, interval.high) == pytest.approx(expected, abs=0.001)
