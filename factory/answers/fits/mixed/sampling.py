"""The model, and its posterior by NumPyro's No-U-Turn sampler.

From the appendix of Wallis et al. (2017): a logit link, and every coefficient varies by observer and by source.
"""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro import distributions
from numpyro.infer import NUTS

from factory.answers.fits.mixed.design import Design
from factory.answers.fits.mixed.posterior import Posterior
from factory.answers.summaries.tidy import Doubles
from factory.machine import allotted_cores

CHAINS = 4
WARMUP = 500
_TARGET_ACCEPTANCE = 0.9
_STEPS_AT_ONCE = 25  # between two reports of progress


def _model(design: Design, matrix: Doubles) -> Callable[[], None]:
    n_observers, n_sources = len(design.observers), len(design.sources)
    n_conditions, n_coefficients = matrix.shape
    cells = design.cells
    of_observer = cells.observer * n_conditions + cells.condition
    of_source = (n_observers + cells.source) * n_conditions + cells.condition

    def model() -> None:
        sds = numpyro.sample("sds", distributions.HalfCauchy(1).expand([2, n_coefficients]))
        roots = sds[..., None]  # the Cholesky factors of the two covariance matrices
        if n_coefficients > 1:
            roots = roots * numpyro.sample("correlations", distributions.LKJCholesky(n_coefficients, 2).expand([2]))
        # Offsets are drawn in units of their SDs, which spares the sampler the funnel where an SD is near 0.
        shape = [n_observers + n_sources, n_coefficients]
        standard = numpyro.sample("standard", distributions.Normal(0, 1).expand(shape))
        by_observer = standard[:n_observers] @ roots[0].T
        by_source = standard[n_observers:] @ roots[1].T
        # The data fix only the sum of a coefficient and the mean offsets, so the sampler moves that sum. It is a shift,
        # which leaves the posterior as it is.
        anywhere = distributions.ImproperUniform(distributions.constraints.real, (), (n_coefficients,))
        coefficients = numpyro.sample("sums", anywhere) - by_observer.mean(0) - by_source.mean(0)
        numpyro.deterministic("coefficients", coefficients)
        numpyro.factor("prior", distributions.Normal(0, 2).log_prob(coefficients).sum())

        offsets = jnp.concatenate([by_observer, by_source]) @ matrix.T
        numpyro.deterministic("offsets", offsets)
        logits = (matrix @ coefficients)[cells.condition] + offsets.ravel()[of_observer] + offsets.ravel()[of_source]
        # The binomial's log likelihood, without its constant.
        numpyro.factor("answers", jnp.sum(cells.n_correct * logits - cells.n_trials * jax.nn.softplus(logits)))

    return model


@contextmanager
def _in_doubles_on_the_cpu() -> Iterator[None]:
    """Both settings hold for one thread only, so a user's own JAX code is left as it was."""
    with jax.enable_x64(), jax.default_device(jax.devices("cpu")[0]):
        yield


class Sampler:
    """Its chains can go on from where they stopped."""

    def __init__(self, design: Design, matrix: Doubles) -> None:
        self._kernel = NUTS(_model(design, matrix), target_accept_prob=_TARGET_ACCEPTANCE)
        self._n_steps = 0  # of all chains together
        self._reporting = threading.Lock()
        self._is_stopped = threading.Event()
        self._pieces: list[list[Posterior]] = [[] for _ in range(CHAINS)]
        with _in_doubles_on_the_cpu():
            # Starting runs once for each chain, so optimizing its code would cost more than it saves.
            start = jax.jit(
                lambda key: self._kernel.init(key, WARMUP, None, (), {}),
                compiler_options={"xla_backend_optimization_level": 0},
            )
            self._states = [start(jax.random.key(chain)) for chain in range(CHAINS)]
            self._advance = jax.jit(self._steps).lower(self._states[0]).compile()

    def _steps(self, state: Any) -> tuple[Any, Posterior]:
        constrained = self._kernel.postprocess_fn((), {})

        def step(state: Any, _: None) -> tuple[Any, Posterior]:
            state = self._kernel.sample(state, (), {})
            draw = constrained(state.z)
            offsets = draw["offsets"].astype(jnp.float32)
            return state, Posterior(draw["coefficients"], draw["sds"], offsets, state.diverging)

        return jax.lax.scan(step, state, length=_STEPS_AT_ONCE)

    def _run_chain(self, chain: int, draws: int, on_progress: Callable[[float], None]) -> None:
        with _in_doubles_on_the_cpu():
            while int(self._states[chain].i) < WARMUP + draws and not self._is_stopped.is_set():
                self._states[chain], piece = self._advance(self._states[chain])
                if int(self._states[chain].i) > WARMUP:
                    self._pieces[chain].append(Posterior(*map(np.asarray, piece)))
                with self._reporting:
                    self._n_steps += _STEPS_AT_ONCE
                    on_progress(min(1, self._n_steps / (CHAINS * (WARMUP + draws))))

    def sample(self, draws: int, on_progress: Callable[[float], None]) -> Posterior:
        """Runs each chain until it has that many draws after its warm-up."""
        with ThreadPoolExecutor(min(CHAINS, allotted_cores())) as threads:
            try:
                list(threads.map(lambda chain: self._run_chain(chain, draws, on_progress), range(CHAINS)))
            except BaseException:
                self._is_stopped.set()  # or Ctrl-C would wait for every chain to end
                raise
        fields = zip(*(piece for pieces in self._pieces for piece in pieces), strict=True)
        joined = (np.concatenate(parts) for parts in fields)
        return Posterior(*(one.reshape(CHAINS, -1, *one.shape[1:])[:, :draws] for one in joined))
