"""Whether the chains of a fit have converged. ArviZ computes R-hat and the effective sample sizes (ESS)."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from arviz_stats.base import array_stats

from factory.answers.fits.mixed.design import Coding
from factory.answers.fits.mixed.posterior import Posterior, credible_interval
from factory.answers.summaries.tidy import Doubles
from factory.store.sql.database import Row

_HIGHEST_R_HAT = 1.01
_LOWEST_ESS = 400
_HIGHEST_DIVERGENT_SHARE = 0.005


class Diagnosis(NamedTuple):
    """A row of diagnostics.csv. R-hat and the ESS are the worst among the coefficients and their SDs."""

    converged: bool
    r_hat: float
    ess_bulk: float
    ess_tail: float
    n_divergent: int
    n_draws: int


class _Parameter(NamedTuple):
    kind: str
    coefficient: int
    draws: Doubles  # (chains, draws)


class _Mixing(NamedTuple):
    r_hat: float
    ess_bulk: float
    ess_tail: float


def diagnose(posterior: Posterior) -> Diagnosis:
    mixings = [_mixing(parameter.draws) for parameter in _parameters(posterior)]
    # A chain that is stuck gives NaN. NumPy passes that on, and it then fails each comparison.
    r_hat = float(np.max([mixing.r_hat for mixing in mixings]))
    ess_bulk = float(np.min([mixing.ess_bulk for mixing in mixings]))
    ess_tail = float(np.min([mixing.ess_tail for mixing in mixings]))
    n_divergent = int(posterior.is_divergent.sum())
    n_draws = posterior.is_divergent.size
    converged = (
        r_hat <= _HIGHEST_R_HAT
        and ess_bulk >= _LOWEST_ESS
        and ess_tail >= _LOWEST_ESS
        and n_divergent / n_draws <= _HIGHEST_DIVERGENT_SHARE
    )
    return Diagnosis(converged, r_hat, ess_bulk, ess_tail, n_divergent, n_draws)


def describe_diagnosis(model_name: str, diagnosis: Diagnosis) -> str:
    lowest_ess = min(diagnosis.ess_bulk, diagnosis.ess_tail)
    evidence = (
        f"R-hat is at most {diagnosis.r_hat:.3f}, the effective sample size is at least {lowest_ess:,.0f}, and "
        f"{diagnosis.n_divergent:,} of {diagnosis.n_draws:,} draws diverged"
    )
    if diagnosis.converged:
        return f"The {model_name} model has converged: {evidence}."
    return (
        f"The {model_name} model has NOT converged: {evidence}. It needs an R-hat of at most {_HIGHEST_R_HAT}, an "
        f"effective sample size of at least {_LOWEST_ESS}, and at most {_HIGHEST_DIVERGENT_SHARE:.1%} divergent draws. "
        "Do not report it; raise --draws, or name fewer columns in --by."
    )


def parameters_table(coding: Coding, posterior: Posterior) -> list[Row]:
    return [
        {
            "coefficient": coding.names[parameter.coefficient],
            "parameter": parameter.kind,
            **credible_interval(parameter.draws),
            **_mixing(parameter.draws)._asdict(),
        }
        for parameter in _parameters(posterior)
    ]


def _parameters(posterior: Posterior) -> Iterator[_Parameter]:
    """Yields the coefficients, their SDs among the observers, and their SDs among the sources."""
    kinds = {"mean": posterior.coefficients, "observer_sd": posterior.observer_sds, "source_sd": posterior.source_sds}
    for kind, draws in kinds.items():
        for coefficient in range(draws.shape[-1]):
            yield _Parameter(kind, coefficient, draws[:, :, coefficient])


def _mixing(draws: Doubles) -> _Mixing:
    return _Mixing(
        r_hat=float(array_stats.rhat(draws)),
        ess_bulk=float(array_stats.ess(draws, method="bulk")),
        ess_tail=float(array_stats.ess(draws, method="tail", prob=(0.05, 0.95))),
    )
