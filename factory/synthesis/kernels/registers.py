"""Vectors that fit one register of the processor compiled for, for kernels that keep a dozen of them at hand."""

from numba import config
from numba.core.codegen import get_host_cpu_features

from factory.synthesis.kernels import simd

_CHOSEN_FEATURES = vars(config)["CPU_FEATURES"]  # by NUMBA_CPU_FEATURES
CPU_FEATURES: str = get_host_cpu_features() if _CHOSEN_FEATURES is None else _CHOSEN_FEATURES
HAS_AVX512 = "+avx512f" in CPU_FEATURES
LANES = 16 if HAS_AVX512 else 8  # NEON needs two registers for that, and has twice as many
zeros, load = simd.makers(LANES)
