"""Shares a kernel's work among as many threads as PyTorch may use."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import torch


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads - 1)  # The calling thread is the last one.


def in_parallel(kernel: Callable[..., None], count: int, *arguments: object) -> None:
    """Splits `count` items into ranges, and calls `kernel(first, stop, *arguments)` for each.

    An item's result must not depend on its range, so that the number of threads changes no stimulus.
    """
    threads = torch.get_num_threads()
    share = max(1, math.ceil(count / threads))
    futures = []
    for first in range(share, count, share):
        stop = min(first + share, count)
        futures.append(_pool(threads).submit(kernel, first, stop, *arguments))
    kernel(0, min(share, count), *arguments)
    for future in futures:
        future.result()
