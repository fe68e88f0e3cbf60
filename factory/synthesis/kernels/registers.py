"""Vectors that fit one register of the processor compiled for, for kernels that keep a dozen of them at hand."""

from numba import config
from numba.core.codegen import get_host_cpu_features

from factory.synthesis.kernels import simd

_FEATURES = vars(config)["CPU_FEATURES"]  # Numba keys its cache by these too
HAS_AVX512 = "+avx512f" in (get_host_cpu_features() if _FEATURES is None else _FEATURES)
LANES = 16 if HAS_AVX512 else 8  # NEON needs two registers for that, and has twice as many
zeros, load = simd.makers(LANES)
