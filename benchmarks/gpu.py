"""Runs the GPU tests, then times batches beside plain PyTorch making one image at a time.

    python -m benchmarks.gpu [--weights FILE] [--device cpu --quick]

Where the hub cannot be reached, FILE is the 45 MB that `--print-weights` names on a machine that can reach it.
"""

import argparse
import os
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file

from benchmarks.common import header, row
from factory.synthesis import engine
from factory.synthesis.api import Context
from factory.synthesis.backend import Backend
from factory.synthesis.models.freeman_simoncelli.setting import FastFs
from factory.synthesis.models.gram.setting import Conv5
from factory.synthesis.models.neurofovea.setting import NeuroFovea
from factory.synthesis.models.portilla_simoncelli.setting import PortillaSimoncelli
from harness import plain
from harness.weights import weights_file

PICTURES = Path(__file__).parents[1] / "tests/data"  # a bare machine has no scikit-image
CASES = [  # setting, picture, batch size
    (Conv5(network="vgg16", recipe="paper"), "ps/gravel.png", 32),  # as the plain version
    (PortillaSimoncelli(), "ps/gravel.png", 64),
    (FastFs(), "fs/coffee_640.png", 32),
    (NeuroFovea(), "fs/coffee_640.png", 32),
]


def _timed(work):
    """Each piece of work ends by reading its result, and so waits for the device."""
    began = time.perf_counter()
    result = work()
    return time.perf_counter() - began, result


def _plain(setting, context: Context, image: torch.Tensor, one_at_a_time) -> tuple[float, float]:
    """Seconds and final loss. The pyramid models have no plain version but our own, unbatched."""
    weights, noise = {key: value.to(image) for key, value in context.weights.items()}, torch.randn_like(image)
    if isinstance(setting, Conv5):
        losses, start = [], plain.gray_noise(image, noise)
        loss, ends = plain.GramLoss(setting, weights, image), (image.min().item(), image.max().item())
        return _timed(lambda: plain.scipy_descent(loss, start, *ends, setting.iterations, losses.append) or losses[-1])
    if isinstance(setting, NeuroFovea):
        method = plain.NeuroFovea(setting, weights, image.device)
        method(image, noise)
        return _timed(lambda: method(image, noise).cpu())[0], float("nan")
    seconds, (made,) = _timed(one_at_a_time)
    return seconds, made.measures["loss_before_matching"]


def compare(setting, picture: str, count: int, context: Context) -> None:
    image = torch.from_numpy(np.asarray(Image.open(PICTURES / picture)) / 255).float()
    source = engine.PreparedSource((image[None].numpy() * 65535).round().astype(np.uint16), picture.encode())

    def make(setting, count):
        return engine.make(
            engine.build_model(setting, setting.size, context), [(source, seed) for seed in range(count)]
        )

    make(replace(setting, iterations=3) if hasattr(setting, "iterations") else setting, count)  # warms up
    slow, their_loss = _plain(setting, context, image.to(context.device), lambda: make(setting, 1))
    whole, made = _timed(lambda: make(setting, count))
    fast, loss = (
        made[0].measures["synthesis_seconds"],
        np.median([one.measures["loss_before_matching"] for one in made]),
    )
    row(setting.model, count, slow, their_loss, fast, float(loss), slow / fast, whole / count - fast)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weights")
    parser.add_argument("--print-weights", action="store_true")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--quick", action="store_true", help="only checks that it runs")
    options = parser.parse_args()
    if options.print_weights:
        return print(weights_file(NeuroFovea()))
    if options.device == "cuda" and not torch.cuda.is_available():
        return print("Skipped: there is no GPU.")
    tests = [sys.executable, "-m", "pytest", "-q", "-o", "addopts=", "tests/test_gpu.py"]
    status = subprocess.run(tests, env=os.environ | {"FACTORY_TEST_WEIGHTS": options.weights or ""}).returncode

    context = Context(Backend(options.device), load_file(options.weights or weights_file(NeuroFovea())))
    header("Model", "Batch", "Plain, s", "Its loss", "Ours, s each", "Our loss", "Ratio", "Matching and scores, s each")
    for setting, picture, count in CASES:
        cut = options.quick and hasattr(setting, "iterations")
        compare(replace(setting, iterations=3) if cut else setting, picture, 1 if options.quick else count, context)
    sys.exit(status)


if __name__ == "__main__":
    main()
