"""The default pyramid texforms beside those of another checkout, such as release 0.1.0: CPU seconds on one core.

python -m benchmarks.texform_speed CHECKOUT a.png b.png ...      (about 20 s for each object)
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import typer

from benchmarks.common import header, one_core, row

MODELS = "fast-fs-texform", "fs-texform"


def _use_checkout(checkout: Path, cache: str) -> None:
    """Makes this process import `factory` from the checkout, and compile its kernels into a cache of their own."""
    sys.path.insert(0, str(checkout))
    os.environ["FACTORY_CACHE"] = cache
    import factory

    assert Path(factory.__file__).is_relative_to(checkout), f"no factory in {checkout}"


def _seconds(source: Path, model: str) -> float:
    """The time of one stimulus, with reading, preparing, analyzing and scoring."""
    from factory import synthesize  # not at the top, as each process has a `factory` of its own

    began = time.process_time()
    synthesize(source, model, device="cpu")
    return time.process_time() - began


def main(checkout: Path, sources: list[Path]) -> None:
    """The first object does not count, as it loads the kernels and builds the models."""
    header("Model", "Objects", "The other, median s", "Ours, median s", "Ratio, median", "Least")
    with tempfile.TemporaryDirectory() as cache, one_core() as other_process, one_core() as our_process:
        other_process.submit(_use_checkout, checkout.resolve(), cache).result()
        for model in MODELS:
            theirs = []
            ours = []
            for source in sources:
                theirs.append(other_process.submit(_seconds, source, model).result())
                ours.append(our_process.submit(_seconds, source, model).result())
            ratios = np.divide(theirs[1:], ours[1:])
            row(model, len(ratios), np.median(theirs[1:]), np.median(ours[1:]), np.median(ratios), ratios.min())


if __name__ == "__main__":
    typer.run(main)
