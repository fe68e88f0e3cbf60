"""Vectors that fit one register of the processor, for kernels that keep a dozen of them at hand.

Such a kernel takes `LANES`, `load` and `zeros` from here, in place of those in `simd.py`, which always have 16 lanes.
"""

from numba import config
from numba.core.codegen import get_host_cpu_features

from factory.synthesis.kernels.toolkit import simd

_CHOSEN_FEATURES = vars(config)["CPU_FEATURES"]  # This is NUMBA_CPU_FEATURES, where that is set.
CPU_FEATURES: str = get_host_cpu_features() if _CHOSEN_FEATURES is None else _CHOSEN_FEATURES
HAS_AVX512 = "+avx512f" in CPU_FEATURES
LANES = 16 if HAS_AVX512 else 8  # NEON needs two registers for 8 lanes, and has twice as many as AVX2.

zeros = simd.define_zeros(LANES)
load = simd.define_load(LANES)
