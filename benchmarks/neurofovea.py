"""`neurofovea-texform` beside a plain version of the published method, at 640 px, in CPU seconds on one core.

python -m benchmarks.neurofovea      (about 2 minutes)
"""

import time
from collections import Counter
from contextlib import contextmanager

import numpy as np
import torch

from benchmarks.common import header, one_core, row
from factory.inputs.pictures.files import encode_png
from factory.inputs.pictures.pixels import quantize
from factory.inputs.pictures.preparation import prepare_sample
from factory.machine import keep_freed_memory
from factory.synthesis import engine
from factory.synthesis.api import Context
from factory.synthesis.devices.backend import Backend
from factory.synthesis.models.neurofovea.setting import NeuroFovea
from factory.synthesis.quality.scores import Scorer
from harness import plain
from harness.weights import weights_of

SEEDS = 10
SETTING = NeuroFovea()


def _inputs():
    source = torch.from_numpy(prepare_sample("coffee", SETTING.preparation()))
    noises = torch.randn(SEEDS, *source.shape, generator=torch.Generator().manual_seed(0))
    return weights_of(SETTING), source, noises


@torch.no_grad()
def plain_seconds() -> float:
    """The time of the plain version for one seed."""
    weights, source, noises = _inputs()
    began = time.process_time()
    method = plain.NeuroFovea(SETTING, weights, source.device)
    for noise in noises:
        method(source[0], noise[0])
    return (time.process_time() - began) / SEEDS


@torch.no_grad()
def our_seconds() -> dict[str, float]:
    """The time of each part for one seed. What the seeds share is divided among them."""
    keep_freed_memory()
    weights, source, noises = _inputs()
    seconds = Counter()

    @contextmanager
    def timed(name):
        began = time.process_time()
        yield
        seconds[name] += (time.process_time() - began) / SEEDS

    with timed("synthesis"):
        model = engine.build_model(SETTING, SETTING.size, Context(Backend(), weights))
        targets = model.analyze(source[None])
    with timed("scores"):
        scorer = Scorer(source[None])
    for noise in noises:
        with timed("synthesis"):
            targets["mixed"] = model.mix(noise[None], targets)
            images = model.decode(targets["mixed"], targets)
        with timed("losses"):
            model.loss(images, targets)  # the engine takes the loss before matching
            model.loss(images, targets)  # and again after it
        with timed("scores"):
            scorer(images, torch.tensor([0]), [np.random.RandomState(0)])
        with timed("png"):
            encode_png(quantize(images[0].numpy()))
    return seconds


def main() -> None:
    with one_core() as process:
        baseline = process.submit(plain_seconds).result()
    with one_core() as process:
        ours = process.submit(our_seconds).result()
    header("Plain, s", "Ours, s", "Ratio", "The two losses, s", "Scores, s", "PNG, s")
    row(baseline, ours["synthesis"], baseline / ours["synthesis"], ours["losses"], ours["scores"], ours["png"])


if __name__ == "__main__":
    main()
