"""What the benchmarks share."""

import multiprocessing
import os
import resource
from concurrent.futures import ProcessPoolExecutor


def one_core() -> ProcessPoolExecutor:
    """A fresh process with one thread, so that a baseline neither gains nor loses from what the factory sets up."""
    os.environ.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def peak_gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def row(*cells: object) -> None:
    print("|", " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def header(*names: str) -> None:
    print()
    row(*names)
    print("|" + "---|" * len(names), flush=True)


class Reached(Exception):
    """Ends a synthesis once it is as good as the baseline."""
