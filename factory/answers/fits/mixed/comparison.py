"""Compares the models by how well each predicts a trial that was left out, as their LOOIC.

As in the paper, single trials are left out, and not whole cells. ArviZ estimates that by Pareto-smoothed importance
sampling.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from arviz_stats.base import array_stats
from scipy.special import log_expit

from factory.answers.fits.mixed.posterior import Prediction
from factory.answers.summaries.tidy import Doubles
from factory.store.sql.database import Row

_HIGHEST_PARETO_K = 0.7  # above it, the estimate for a trial is unreliable


class _LeftOut(NamedTuple):
    """The right trials of a cell are all alike, and so are its wrong ones. Each such set has one entry."""

    log_densities: Doubles  # the log probability of such a trial, under the fit to all the others
    pareto_k: Doubles
    n_trials: Doubles


def comparison_table(predictions: Mapping[str, Prediction]) -> list[Row]:
    """Returns a row for each model. A lower LOOIC is better, and `difference` is its LOOIC minus the `full` model's."""
    left_out = {name: _leave_one_out(prediction) for name, prediction in predictions.items()}
    rows = []
    for name, (log_densities, pareto_k, n_trials) in left_out.items():
        looic, looic_se = _deviance(log_densities, n_trials)
        difference, difference_se = _deviance(log_densities - left_out["full"].log_densities, n_trials)
        rows.append(
            {
                "model": name,
                "looic": looic,
                "looic_se": looic_se,
                "difference": difference + 0.0,  # this turns the full model's -0.0 into 0.0
                "difference_se": difference_se,
                "n_unreliable": int(n_trials[pareto_k > _HIGHEST_PARETO_K].sum()),
            }
        )
    return rows


def describe_comparison(rows: Sequence[Row]) -> Iterator[str]:
    (additive,) = (row for row in rows if row["model"] == "additive")
    direction = "lower" if additive["difference"] > 0 else "higher"
    yield (
        f"With interactions, the LOOIC is {abs(additive['difference']):.0f} {direction} than without "
        f"(SE {additive['difference_se']:.0f}); lower is better."
    )
    n_unreliable = max(row["n_unreliable"] for row in rows)
    if n_unreliable:
        yield f"That is uncertain, as {n_unreliable:,} of the trials have a Pareto k above {_HIGHEST_PARETO_K}."


def _leave_one_out(prediction: Prediction) -> _LeftOut:
    cells = prediction.design.cells
    entries = []
    for index, (n_right, n_trials) in enumerate(zip(cells.n_correct, cells.n_trials, strict=True)):
        logits = prediction.of_cell(index)
        n_wrong = n_trials - n_right
        if n_right > 0:
            entries.append((*_estimate_left_out(log_expit(logits)), n_right))
        if n_wrong > 0:
            entries.append((*_estimate_left_out(log_expit(-logits)), n_wrong))
    log_densities, pareto_k, n_trials = np.array(entries, float).T
    return _LeftOut(log_densities, pareto_k, n_trials)


def _estimate_left_out(log_likelihoods: Doubles) -> tuple[float, float]:
    """Maps one trial's log likelihood under each draw to its log density when left out, and its Pareto k."""
    as_one_chain = log_likelihoods[None]
    log_density, pareto_k, _ = array_stats.loo(as_one_chain)
    return log_density, pareto_k


def _deviance(log_densities: Doubles, n_trials: Doubles) -> tuple[float, float]:
    """Returns the deviance summed over the trials, and the standard error of that sum."""
    deviances = -2 * log_densities
    variance = np.cov(deviances, fweights=n_trials.astype(int))
    return float(deviances @ n_trials), float(np.sqrt(variance * n_trials.sum()))
