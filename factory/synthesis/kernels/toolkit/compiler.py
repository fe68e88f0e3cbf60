"""The three decorators with which Numba compiles a kernel.

- `compiled` is for a function that allocates arrays, or returns views of them.
- `vectorized` is for a loop that allocates nothing. Its sums may be reordered, so that LLVM can vectorize it.
- `inlined` is for a small helper that allocates nothing. It becomes part of each function that calls it.
"""

from typing import Any

from llvmlite.binding import get_host_cpu_name
from numba import config, njit
from numba.core import event

from factory.synthesis.kernels.compilation import ACTIVITY, cache_folder
from factory.synthesis.kernels.toolkit.registers import CPU_FEATURES

_SETTINGS = vars(config)  # Numba defines them at run time, where mypy cannot see them.
_CACHE_FOLDER = str(cache_folder(_SETTINGS["CPU_NAME"] or get_host_cpu_name(), CPU_FEATURES))

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
# Without Numba's runtime, a function cannot allocate, and spends no time on counting references.
_OPTIONS_WITHOUT_RUNTIME: dict[str, Any] = _OPTIONS | {"_nrt": False}


class _CompilerListener(event.Listener):
    """Numba calls it only when it compiles, and not when it loads a kernel from the cache."""

    def on_start(self, event: object) -> None:
        ACTIVITY.note_start()

    def on_end(self, event: object) -> None:
        ACTIVITY.note_end()


event.register("numba:compile", _CompilerListener())


def _cached_njit(**options: Any) -> Any:
    """`njit` with our own cache folder. Numba's, beside the source or at home, is read-only in many containers."""

    def decorate(function: Any) -> Any:
        # Numba reads the folder now. Afterwards the setting belongs to the caller's process again.
        callers_folder = _SETTINGS["CACHE_DIR"]
        _SETTINGS["CACHE_DIR"] = _CACHE_FOLDER
        try:
            return njit(cache=True, **options)(function)
        finally:
            _SETTINGS["CACHE_DIR"] = callers_folder

    return decorate


compiled = _cached_njit(**_OPTIONS)
# None of these flags changes the meaning of NaN or infinity.
vectorized = _cached_njit(fastmath={"reassoc", "contract", "nsz"}, **_OPTIONS_WITHOUT_RUNTIME)
inlined: Any = njit(forceinline=True, **_OPTIONS_WITHOUT_RUNTIME)
