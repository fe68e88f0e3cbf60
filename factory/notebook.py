"""A progress bar for Jupyter and other notebooks."""

import html
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_SECONDS_BETWEEN_UPDATES = 0.25


@contextmanager
def notebook_progress() -> Iterator[Callable[[float, str], None]]:
    """Yields a function that takes the share that is done and a description. Outside a notebook it does nothing."""
    if not _is_in_notebook():
        yield lambda share, text: None
        return
    from IPython.display import display

    nothing = {"text/plain": ""}
    output_area = display(nothing, raw=True, display_id=True)
    next_update = 0.0

    def show(share: float, text: str) -> None:
        nonlocal next_update
        now = time.monotonic()
        if now < next_update:
            return
        next_update = now + _SECONDS_BETWEEN_UPDATES
        bar = f'<progress value="{share:.3f}"></progress> {html.escape(text)}'
        output_area.update({"text/html": bar, "text/plain": f"{share:.0%} {text}"}, raw=True)

    try:
        yield show
    finally:
        output_area.update(nothing, raw=True)


def _is_in_notebook() -> bool:
    """A notebook has imported IPython already. Unlike IPython in a terminal, it has a kernel."""
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")
