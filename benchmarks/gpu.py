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
from factory.synthesis.devices.backend import Backend
from factory.synthesis.devices.kinds import Tuning
from factory.synthesis.matching.palette import match
from factory.synthesis.models.freeman_simoncelli.setting import FastFs
from factory.synthesis.models.gram.setting import Conv5
from factory.synthesis.models.neurofovea.setting import NeuroFovea
from factory.synthesis.models.portilla_simoncelli.setting import PortillaSimoncelli
from factory.synthesis.optimized import Optimized
from harness import plain
from harness.weights import weights_file

PICTURES = Path(__file__).parents[1] / "tests/data"  # a bare machine has no scikit-image
PAPERS_ITERATIONS = 1000
TUNINGS = {"default": Tuning(), "graphs": Tuning(cuda_graphs=True), "half": Tuning(half_precision=True)}
CASES = [  # setting, picture, batch size
    (Conv5(network="vgg16"), "ps/gravel.png", 32),
    (PortillaSimoncelli(), "ps/gravel.png", 64),
    (FastFs(), "fs/coffee_640.png", 32),
    (NeuroFovea(), "fs/coffee_640.png", 32),
]


def _timed(work):
    """Each piece of work ends by reading its result, and so waits for the device."""
    began = time.perf_counter()
    result = work()
    return time.perf_counter() - began, result


def _plain(setting, weights, image: torch.Tensor, one_at_a_time) -> tuple[float, float]:
    """Seconds and stored loss. The pyramid models have no plain version but our own, unbatched."""
    weights, noise = {key: value.to(image) for key, value in weights.items()}, torch.randn_like(image)
    if isinstance(setting, Conv5):
        loss, iterations = plain.GramLoss(setting, weights, image), PAPERS_ITERATIONS if setting == CASES[0][0] else 3
        start, ends = plain.gray_noise(image, noise), (image.min().item(), image.max().item())
        seconds, made = _timed(lambda: plain.scipy_descent(loss, start, *ends, iterations, lambda value: None))
        stored = match("histogram", *(one[None, None] for one in (made, image, noise)))[0, 0]
        return seconds, loss(stored).item()
    if isinstance(setting, NeuroFovea):
        method = plain.NeuroFovea(setting, weights, image.device)
        method(image, noise)
        return _timed(lambda: method(image, noise).cpu())[0], float("nan")
    seconds, (made,) = _timed(one_at_a_time)
    return seconds, made.measures["loss_after_matching"]


def compare(setting, picture: str, count: int, device: str, weights) -> None:
    image = torch.from_numpy(np.asarray(Image.open(PICTURES / picture)) / 255).float()
    source = engine.PreparedSource((image[None].numpy() * 65535).round().astype(np.uint16), picture.encode())

    def make(count, tuning=None, **changes):
        model = engine.build_model(replace(setting, **changes), setting.size, Context(Backend(device, tuning), weights))
        return engine.make(model, [(source, seed) for seed in range(count)])

    briefly = {"iterations": 3} if isinstance(setting, Optimized) else {}
    make(1, **briefly)  # warms up
    slow, their_loss = _plain(setting, weights, image.to(device), lambda: make(1))
    for name, tuning in TUNINGS.items():
        if (tuning.cuda_graphs and not briefly) or (tuning.half_precision and not isinstance(setting, Conv5)):
            continue
        try:
            make(count, tuning, **briefly)
            whole, made = _timed(lambda tuning=tuning: make(count, tuning))
            loss = float(np.median([one.measures["loss_after_matching"] for one in made]))
            row(setting.model, name, count, slow, their_loss, whole / count, loss, slow * count / whole)
        except Exception as error:  # the other rows are still wanted
            row(setting.model, name, count, repr(error)[:200])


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
    tests = [sys.executable, "-m", "pytest", "-q", "-o", "addopts=", "tests/synthesis/test_gpu.py"]
    status = subprocess.run(tests, env=os.environ | {"FACTORY_TEST_WEIGHTS": options.weights or ""}).returncode

    weights = load_file(options.weights or weights_file(NeuroFovea()))
    header("Model", "Tuning", "Batch", "Plain, s", "Its stored loss", "Ours with scores, s each", "Our loss", "Ratio")
    for setting, picture, count in CASES:
        cut = options.quick and hasattr(setting, "iterations")
        compare(
            replace(setting, iterations=3) if cut else setting,
            picture,
            1 if options.quick else count,
            options.device,
            weights,
        )
    sys.exit(status)


if __name__ == "__main__":
    main()
