"""Shares a kernel's work among as many threads as PyTorch may use."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import torch


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads - 1)


def in_parallel(kernel: Callable[..., None], count: int, *arguments: object) -> None:
    """Calls `kernel(first, stop, *arguments)` over `count` items. An item's result must not depend on its range."""
    threads = torch.get_num_threads()
    share = max(1, -(-count // threads))
    others = [
        _pool(threads).submit(kernel, first, min(first + share, count), *arguments)
        for first in range(share, count, share)
    ]
    kernel(0, min(share, count), *arguments)
    for other in others:
        other.result()
