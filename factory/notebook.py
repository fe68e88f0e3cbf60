"""A progress bar for Jupyter and its kin."""

import html
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_PAUSE = 0.25  # seconds between updates


@contextmanager
def notebook_progress() -> Iterator[Callable[[float, str], None]]:
    """Yields a function of the share that is done, and a description. Outside a notebook it does nothing."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if not hasattr(shell, "kernel"):
        yield lambda share, text: None
        return
    from IPython.display import display

    handle, due = display({"text/plain": ""}, raw=True, display_id=True), 0.0

    def show(share: float, text: str) -> None:
        nonlocal due
        if (now := time.monotonic()) >= due:
            due, bar = now + _PAUSE, f'<progress value="{share:.3f}"></progress> {html.escape(text)}'
            handle.update({"text/html": bar, "text/plain": f"{share:.0%} {text}"}, raw=True)

    try:
        yield show
    finally:
        handle.update({"text/plain": ""}, raw=True)
