"""Whether a fit has converged, and how well it predicts a trial that was left out. ArviZ computes both."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from arviz_stats.base import array_stats
from scipy.special import log_expit

from factory.answers.fits.mixed.design import Coding
from factory.answers.fits.mixed.posterior import Posterior, Prediction, credible
from factory.answers.summaries.tidy import Doubles
from factory.store.database import Row

_HIGHEST_R_HAT = 1.01
_LOWEST_ESS = 400
_MOST_DIVERGENT = 0.005  # of the draws
_HIGHEST_PARETO_K = 0.7


class Diagnosis(NamedTuple):
    """The worst values among the coefficients and their SDs."""

    converged: bool
    r_hat: float
    ess_bulk: float
    ess_tail: float
    n_divergent: int
    n_draws: int


def _monitored(posterior: Posterior) -> Doubles:
    """(parameters, chains, draws): the coefficients, their SDs among observers, and those among sources."""
    parts = posterior.coefficients, posterior.sds[:, :, 0], posterior.sds[:, :, 1]
    return np.moveaxis(np.concatenate(parts, -1), -1, 0)


def _mixing(draws: Doubles) -> dict[str, float]:
    return {
        "r_hat": float(array_stats.rhat(draws)),
        "ess_bulk": float(array_stats.ess(draws, method="bulk")),
        "ess_tail": float(array_stats.ess(draws, method="tail", prob=(0.05, 0.95))),
    }


def diagnose(posterior: Posterior) -> Diagnosis:
    r_hat, bulk, tail = np.array([list(_mixing(draws).values()) for draws in _monitored(posterior)]).T
    divergent = posterior.is_divergent
    # A chain that is stuck gives NaN, which fails each comparison.
    is_mixed = r_hat.max() <= _HIGHEST_R_HAT and bulk.min() >= _LOWEST_ESS and tail.min() >= _LOWEST_ESS
    converged = bool(is_mixed and divergent.mean() <= _MOST_DIVERGENT)
    return Diagnosis(
        converged, float(r_hat.max()), float(bulk.min()), float(tail.min()), int(divergent.sum()), divergent.size
    )


def described(row: Row) -> str:
    """A row of diagnostics.csv."""
    figures = (
        f"R-hat is at most {row['r_hat']:.3f}, the effective sample size is at least "
        f"{min(row['ess_bulk'], row['ess_tail']):,.0f}, and {row['n_divergent']:,} of {row['n_draws']:,} draws diverged"
    )
    if row["converged"]:
        return f"The {row['model']} model has converged: {figures}."
    return (
        f"The {row['model']} model has NOT converged: {figures}. It needs {_HIGHEST_R_HAT}, {_LOWEST_ESS} and at most "
        f"{_MOST_DIVERGENT:.1%}. Do not report it; raise --draws, or name fewer columns in --by."
    )


def parameters(coding: Coding, posterior: Posterior) -> list[Row]:
    names = [(kind, name) for kind in ("mean", "observer_sd", "source_sd") for name in coding.names]
    return [
        {"coefficient": name, "parameter": kind, **credible(draws), **_mixing(draws)}
        for (kind, name), draws in zip(names, _monitored(posterior), strict=True)
    ]


class LeftOut(NamedTuple):
    """One entry for the right trials of each cell, and one for its wrong ones, where it has any."""

    log_densities: Doubles
    pareto_k: Doubles
    n_trials: Doubles


def leave_one_out(prediction: Prediction) -> LeftOut:
    """Of single trials, as in the paper, and not of whole cells. It uses Pareto-smoothed importance sampling."""
    cells = prediction.design.cells
    entries = []
    for index, (n_correct, n_trials) in enumerate(zip(cells.n_correct, cells.n_trials, strict=True)):
        logits = prediction.of_cell(index)
        for sign, count in (1, n_correct), (-1, n_trials - n_correct):
            if count:
                log_density, pareto_k, _ = array_stats.loo(log_expit(sign * logits)[None])
                entries.append((log_density, pareto_k, count))
    return LeftOut(*np.array(entries, float).T)


def _deviance(log_densities: Doubles, n_trials: Doubles) -> tuple[float, float]:
    """Summed over the trials, and the standard error of that sum."""
    deviances = -2 * log_densities
    variance = np.cov(deviances, fweights=n_trials.astype(int))
    return float(deviances @ n_trials), float(np.sqrt(variance * n_trials.sum()))


def comparison(predictions: dict[str, Prediction]) -> list[Row]:
    """A lower LOOIC is better. Each difference is from the full model."""
    left_out = {name: leave_one_out(prediction) for name, prediction in predictions.items()}
    rows = []
    for name, (log_densities, pareto_k, n_trials) in left_out.items():
        looic, looic_se = _deviance(log_densities, n_trials)
        difference, difference_se = _deviance(log_densities - left_out["full"].log_densities, n_trials)
        rows.append(
            {
                "model": name,
                "looic": looic,
                "looic_se": looic_se,
                "difference": difference + 0.0,  # not -0.0
                "difference_se": difference_se,
                "n_unreliable": int(n_trials[pareto_k > _HIGHEST_PARETO_K].sum()),
            }
        )
    return rows


def described_comparison(rows: Sequence[Row]) -> Iterator[str]:
    additive = rows[-1]
    direction = "lower" if additive["difference"] > 0 else "higher"
    yield (
        f"With interactions, the LOOIC is {abs(additive['difference']):.0f} {direction} than without "
        f"(SE {additive['difference_se']:.0f}); lower is better."
    )
    if count := max(row["n_unreliable"] for row in rows):
        yield f"That is uncertain, as {count:,} of the trials have a Pareto k above {_HIGHEST_PARETO_K}."
