"""The model, from the appendix of Wallis et al. (2017), in NumPyro.

    logit(proportion correct) = matrix @ (coefficients + the observer's deviations + the source's deviations)

The observers' deviations are normal, with an SD for each coefficient and correlations between them. So are the
sources'. The priors are the paper's.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpyro
from numpyro import distributions

from factory.answers.fits.mixed.design import Design
from factory.answers.summaries.tidy import Doubles


def build_model(design: Design, matrix: Doubles) -> Callable[[], None]:
    """`matrix` is (conditions, coefficients). `Posterior` describes the sites that the model records."""
    cells = design.cells
    n_observers = len(design.observers)
    n_conditions, n_coefficients = matrix.shape
    # Where each cell finds its two offsets, once those are flattened from (observers + sources, conditions).
    observer_index = cells.observer * n_conditions + cells.condition
    source_index = (n_observers + cells.source) * n_conditions + cells.condition

    def model() -> None:
        of_observers, of_sources = _sample_deviations(n_observers, len(design.sources), n_coefficients)

        # The data fix only the sum of a coefficient and its mean deviations, so the sampler moves that sum. This is a
        # shift, which leaves the posterior as it is. The prior is still on the coefficient itself.
        flat = distributions.ImproperUniform(distributions.constraints.real, (), (n_coefficients,))
        coefficients = numpyro.sample("sums", flat) - of_observers.mean(0) - of_sources.mean(0)
        numpyro.deterministic("coefficients", coefficients)
        numpyro.factor("prior", distributions.Normal(0, 2).log_prob(coefficients).sum())

        offsets = jnp.concatenate([of_observers, of_sources]) @ matrix.T
        numpyro.deterministic("offsets", offsets)
        average = matrix @ coefficients
        logits = average[cells.condition] + offsets.ravel()[observer_index] + offsets.ravel()[source_index]
        # This is the binomial's log likelihood, without its constant.
        numpyro.factor("answers", jnp.sum(cells.n_correct * logits - cells.n_trials * jax.nn.softplus(logits)))

    return model


def _sample_deviations(n_observers: int, n_sources: int, n_coefficients: int) -> tuple[jax.Array, jax.Array]:
    """Returns those of the observers, as (observers, coefficients), and those of the sources likewise."""
    # The first axis of these has the observers and then the sources.
    sds = numpyro.sample("sds", distributions.HalfCauchy(1).expand([2, n_coefficients]))
    covariance_roots = sds[..., None]  # the Cholesky factors of the two covariance matrices
    if n_coefficients > 1:
        correlation_roots = numpyro.sample("correlations", distributions.LKJCholesky(n_coefficients, 2).expand([2]))
        covariance_roots = covariance_roots * correlation_roots
    observer_root, source_root = covariance_roots

    # Deviations are drawn in units of their SDs, which spares the sampler the funnel where an SD is near 0.
    standard = numpyro.sample("standard", distributions.Normal(0, 1).expand([n_observers + n_sources, n_coefficients]))
    return standard[:n_observers] @ observer_root.T, standard[n_observers:] @ source_root.T
