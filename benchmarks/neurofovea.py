"""`neurofovea-texform` beside a plain version of the published method, at 640 px, in CPU seconds on one core.

python -m benchmarks.neurofovea      (about 2 minutes)
"""

import time
from collections import Counter
from contextlib import contextmanager

import numpy as np
import torch

from benchmarks.common import header, one_core, row
from factory.inputs.pictures.files import encode_png, quantize
from factory.inputs.pictures.preparation import prepare_sample
from factory.machine import keep_freed_memory
from factory.synthesis import engine
from factory.synthesis.api import Context
from factory.synthesis.devices.backend import Backend
from factory.synthesis.models.neurofovea.setting import NeuroFovea
from factory.synthesis.quality.scores import Scorer
from harness import plain
from harness.weights import weights_of

SEEDS, SETTING = 10, NeuroFovea()


def _inputs():
    source = torch.from_numpy(prepare_sample("coffee", SETTING.preparation()))
    noises = torch.randn(SEEDS, *source.shape, generator=torch.Generator().manual_seed(0))
    return weights_of(SETTING), source, noises


@torch.no_grad()
def theirs() -> float:
    weights, source, noises = _inputs()
    began = time.process_time()
    method = plain.NeuroFovea(SETTING, weights, source.device)
    for noise in noises:
        method(source[0], noise[0])
    return (time.process_time() - began) / SEEDS


@torch.no_grad()
def ours() -> dict[str, float]:
    keep_freed_memory()
    (weights, source, noises), seconds = _inputs(), Counter()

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
            model.loss(images, targets), model.loss(images, targets)
        with timed("scores"):
            scorer(images, torch.tensor([0]), [np.random.RandomState(0)])
        with timed("png"):
            encode_png(quantize(images[0].numpy()))
    return seconds


if __name__ == "__main__":
    with one_core() as peer, one_core() as own:
        slow, parts = peer.submit(theirs).result(), own.submit(ours).result()
    header("Plain, s", "Ours, s", "Ratio", "The two losses, s", "Scores, s", "PNG, s")
    row(slow, parts["synthesis"], slow / parts["synthesis"], parts["losses"], parts["scores"], parts["png"])
