"""Draws from the model's posterior with NumPyro's No-U-Turn sampler.

NumPyro's own `MCMC` class runs chains in parallel on a CPU only if JAX is told of several devices before it starts,
which would change the user's whole process. Here each chain has a thread, and all share one compiled function.
"""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.infer import NUTS
from numpyro.infer.hmc import HMCState

from factory.answers.fits.mixed.design import Design
from factory.answers.fits.mixed.model import build_model
from factory.answers.fits.mixed.posterior import Posterior
from factory.answers.summaries.tidy import Doubles
from factory.machine import allotted_cores

N_CHAINS = 4
_WARMUP_STEPS = 500
_TARGET_ACCEPTANCE = 0.9
_STEPS_PER_BLOCK = 25  # a chain reports its progress after each block; the warm-up must be a whole number of them


@contextmanager
def _in_doubles_on_the_cpu() -> Iterator[None]:
    """Both settings hold for one thread only, so a user's own JAX code is left as it was."""
    with jax.enable_x64(), jax.default_device(jax.devices("cpu")[0]):
        yield


class Sampler:
    """Compiles the model once. Each call of `sample` goes on from where the chains have stopped."""

    def __init__(self, design: Design, matrix: Doubles) -> None:
        self._kernel = NUTS(build_model(design, matrix), target_accept_prob=_TARGET_ACCEPTANCE)
        self._blocks: list[list[Posterior]] = [[] for _ in range(N_CHAINS)]  # each chain's draws after its warm-up
        self._n_steps = 0  # of all chains together
        self._progress_lock = threading.Lock()
        self._stop = threading.Event()
        with _in_doubles_on_the_cpu():
            # This runs only once for each chain, so optimizing its code would cost more than it saves.
            start = jax.jit(self._start, compiler_options={"xla_backend_optimization_level": 0})
            self._states = [start(jax.random.key(seed=chain)) for chain in range(N_CHAINS)]
            self._compiled_block = jax.jit(self._block).lower(self._states[0]).compile()

    def sample(self, n_draws: int, on_progress: Callable[[float], None]) -> Posterior:
        """Runs each chain until it has that many draws after its warm-up."""
        with ThreadPoolExecutor(min(N_CHAINS, allotted_cores())) as threads:
            try:
                list(threads.map(lambda chain: self._run_chain(chain, n_draws, on_progress), range(N_CHAINS)))
            except BaseException:
                self._stop.set()  # or Ctrl-C would wait for every chain to end
                raise

        def join(*blocks: np.ndarray) -> np.ndarray:
            """Joins one parameter's blocks into (chains, draws, ...). A chain's last block may have spare draws."""
            draws = np.concatenate(blocks)
            return draws.reshape(N_CHAINS, -1, *draws.shape[1:])[:, :n_draws]

        all_blocks = [block for of_chain in self._blocks for block in of_chain]
        return jax.tree.map(join, *all_blocks)

    def _run_chain(self, chain: int, n_draws: int, on_progress: Callable[[float], None]) -> None:
        n_steps = _WARMUP_STEPS + n_draws
        with _in_doubles_on_the_cpu():
            while self._steps_taken(chain) < n_steps and not self._stop.is_set():
                self._states[chain], block = self._compiled_block(self._states[chain])
                if self._steps_taken(chain) > _WARMUP_STEPS:
                    self._blocks[chain].append(jax.device_get(block))
                with self._progress_lock:
                    self._n_steps += _STEPS_PER_BLOCK
                    on_progress(min(1, self._n_steps / (N_CHAINS * n_steps)))

    def _steps_taken(self, chain: int) -> int:
        return int(self._states[chain].i)

    def _start(self, key: jax.Array) -> HMCState:
        return self._kernel.init(key, _WARMUP_STEPS, init_params=None, model_args=(), model_kwargs={})

    def _block(self, state: HMCState) -> tuple[HMCState, Posterior]:
        """Takes a block of steps. Their draws come as a `Posterior` that lacks the axis of the chains."""
        sites_of = self._kernel.postprocess_fn((), {})

        def step(state: HMCState, _: None) -> tuple[HMCState, Posterior]:
            state = self._kernel.sample(state, model_args=(), model_kwargs={})
            sites = sites_of(state.z)
            offsets = sites["offsets"].astype(jnp.float32)  # these take nearly all of the memory
            return state, Posterior(sites["coefficients"], sites["sds"], offsets, state.diverging)

        return jax.lax.scan(step, state, length=_STEPS_PER_BLOCK)
