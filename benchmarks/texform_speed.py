"""The default pyramid texforms beside those of another checkout, such as release 0.1.0: CPU seconds on one core.

python -m benchmarks.texform_speed CHECKOUT a.png b.png ...      (about 20 s for each object)
"""

import importlib
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import typer

from benchmarks.common import header, one_core, row

MODELS = "fast-fs-texform", "fs-texform"


def _use(checkout: Path, cache: str) -> None:
    """Before the first import of `factory` in this process. Its kernels are compiled apart from ours."""
    sys.path.insert(0, str(checkout))
    os.environ["FACTORY_CACHE"] = cache
    assert Path(importlib.import_module("factory").__file__).is_relative_to(checkout), f"no factory in {checkout}"


def _seconds(source: Path, model: str) -> float:
    """With reading, preparing, analyzing and scoring."""
    synthesize = importlib.import_module("factory").synthesize
    began = time.process_time()
    synthesize(source, model, device="cpu")
    return time.process_time() - began


def main(checkout: Path, sources: list[Path]) -> None:
    """The first object only loads the kernels and builds the models."""
    header("Model", "Objects", "The other, median s", "Ours, median s", "Ratio, median", "Least")
    with tempfile.TemporaryDirectory() as cache, one_core() as other, one_core() as own:
        other.submit(_use, checkout.resolve(), cache).result()
        for model in MODELS:
            pairs = [[pool.submit(_seconds, source, model).result() for pool in (other, own)] for source in sources]
            theirs, ours = np.transpose(pairs[1:])
            row(model, len(ours), np.median(theirs), np.median(ours), np.median(theirs / ours), min(theirs / ours))


if __name__ == "__main__":
    typer.run(main)
