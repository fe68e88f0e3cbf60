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
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file

from benchmarks.common import header, row
from factory.synthesis import engine
from factory.synthesis.api import Context
from factory.synthesis.devices.backend import Backend
from factory.synthesis.matching.palette import match
from factory.synthesis.models.freeman_simoncelli.setting import FastFs
from factory.synthesis.models.gram.setting import Conv5
from factory.synthesis.models.neurofovea.setting import NeuroFovea
from factory.synthesis.models.portilla_simoncelli.setting import PortillaSimoncelli
from factory.synthesis.optimized import Optimized
from factory.synthesis.settings.base import Setting
from factory.synthesis.settings.devices import Tuning
from harness import plain
from harness.weights import weights_file

PICTURES = Path(__file__).parents[1] / "tests/data"  # A bare machine has no scikit-image.
PAPERS_ITERATIONS = 1000
QUICK_ITERATIONS = 3


class Case(NamedTuple):
    setting: Setting
    picture: str
    batch_size: int


CASES = [
    Case(Conv5(network="vgg16"), "ps/gravel.png", 32),
    Case(PortillaSimoncelli(), "ps/gravel.png", 64),
    Case(FastFs(), "fs/coffee_640.png", 32),
    Case(NeuroFovea(), "fs/coffee_640.png", 32),
]


def _shortened(setting: Setting) -> Setting:
    return replace(setting, iterations=QUICK_ITERATIONS) if isinstance(setting, Optimized) else setting


def _timed(work, *arguments):
    """Returns the seconds and the result. Each piece of work ends by reading that, and so waits for the device."""
    began = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - began, result


def _plain_conv5(setting: Conv5, weights, image: torch.Tensor) -> tuple[float, float]:
    """The seconds and the stored loss of the paper's recipe."""
    iterations = QUICK_ITERATIONS if setting.iterations == QUICK_ITERATIONS else PAPERS_ITERATIONS
    loss = plain.GramLoss(setting, weights, image)
    noise = torch.randn_like(image)
    start = plain.gray_noise(image, noise)
    darkest = image.min().item()
    lightest = image.max().item()
    seconds, result = _timed(plain.scipy_descent, loss, start, darkest, lightest, iterations, lambda value: None)
    stored = match("histogram", result[None, None], image[None, None], noise[None, None])
    return seconds, loss(stored[0, 0]).item()


def _plain_neurofovea(setting: NeuroFovea, weights, image: torch.Tensor) -> float:
    method = plain.NeuroFovea(setting, weights, image.device)
    noise = torch.randn_like(image)
    method(image, noise)  # The first call warms the device up.
    seconds, _ = _timed(lambda: method(image, noise).cpu())
    return seconds


def _tunings_for(setting: Setting) -> dict[str, Tuning]:
    tunings = {"default": Tuning()}
    if isinstance(setting, Optimized):
        tunings["graphs"] = Tuning(cuda_graphs=True)
    if isinstance(setting, Conv5):
        tunings["half"] = Tuning(half_precision=True)
    return tunings


def compare(case: Case, device: str, weights) -> None:
    setting, picture, batch_size = case
    image = torch.from_numpy(np.asarray(Image.open(PICTURES / picture)) / 255).float()
    source = engine.PreparedSource((image[None].numpy() * 65535).round().astype(np.uint16), picture.encode())

    def make(setting, count, tuning=None):
        model = engine.build_model(setting, setting.size, Context(Backend(device, tuning), weights))
        return engine.make(model, [(source, seed) for seed in range(count)])

    make(_shortened(setting), 1)  # This warms the device up.
    weights_on_device = {key: value.to(device) for key, value in weights.items()}
    if isinstance(setting, Conv5):
        plain_seconds, plain_loss = _plain_conv5(setting, weights_on_device, image.to(device))
    elif isinstance(setting, NeuroFovea):
        plain_seconds = _plain_neurofovea(setting, weights_on_device, image.to(device))
        plain_loss = float("nan")
    else:  # The pyramid models have no plain version but our own, one image at a time.
        plain_seconds, (stimulus,) = _timed(make, setting, 1)
        plain_loss = stimulus.measures["loss_after_matching"]

    for name, tuning in _tunings_for(setting).items():
        try:
            make(_shortened(setting), batch_size, tuning)
            batch_seconds, stimuli = _timed(make, setting, batch_size, tuning)
            seconds = batch_seconds / batch_size
            loss = float(np.median([stimulus.measures["loss_after_matching"] for stimulus in stimuli]))
            row(setting.model, name, batch_size, plain_seconds, plain_loss, seconds, loss, plain_seconds / seconds)
        except Exception as error:  # The other rows are still wanted.
            row(setting.model, name, batch_size, repr(error)[:200])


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
    for case in CASES:
        if options.quick:
            case = Case(_shortened(case.setting), case.picture, batch_size=1)
        compare(case, options.device, weights)
    sys.exit(status)


if __name__ == "__main__":
    main()
