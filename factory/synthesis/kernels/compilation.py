"""Where compiled kernels are kept, and whether one is being compiled now. Importing it does not load Numba."""

import hashlib
import time
from pathlib import Path

from factory.cache import writable_folder

_KERNELS = Path(__file__).parent
# A kernel is compiled when it is first called, so a little work lies between one compilation and the next.
_PAUSE_SECONDS = 1.0


def cache_folder(cpu_name: str, cpu_features: str, package: Path = _KERNELS) -> Path:
    """A folder of its own for each kind of CPU and each version of the kernels' sources.

    Numba would keep all kinds of CPU in one index, which two of them can corrupt by compiling at once in a shared
    home. It also notices only a change to the file that defines a kernel, and not to one that the kernel inlines.
    """
    digest = hashlib.sha256(f"{cpu_features} {source_digest(package)}".encode()).hexdigest()
    return writable_folder() / "kernels" / f"{cpu_name}-{digest[:16]}"


def source_digest(package: Path = _KERNELS) -> str:
    """Tells one version of the kernels from another."""
    digest = hashlib.sha256()
    for path in sorted(package.rglob("*.py"), key=Path.as_posix):
        digest.update(path.read_bytes())
    return digest.hexdigest()


class CompilerActivity:
    """Follows the compiler, so that a run can say why its first stimulus takes so long."""

    def __init__(self) -> None:
        self._under_way = 0  # A count, since compiling a kernel also compiles those that it calls.
        self._last_ended = -_PAUSE_SECONDS

    def note_start(self) -> None:
        self._under_way += 1

    def note_end(self) -> None:
        self._under_way -= 1
        self._last_ended = time.monotonic()

    def is_compiling(self) -> bool:
        return self._under_way > 0 or time.monotonic() - self._last_ended < _PAUSE_SECONDS


ACTIVITY = CompilerActivity()


def is_compiling() -> bool:
    return ACTIVITY.is_compiling()
