"""Luminance and energy metamers, in CPU seconds on one core: a step beside the published code's, and a whole screen.

    python -m benchmarks.scenes [--peer FOLDER] [--screen PICTURE]      (a minute for the steps, 20 for the screens)

FOLDER is a checkout of github.com/LabForComputationalVision/pooling-windows, which also needs opt_einsum. With
plenoptic's pyramid, it makes up the published models.
"""

import importlib
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import torch
import typer
from plenoptic.process import SteerablePyramidFreq
from skimage import data
from torch import Tensor

import factory
from benchmarks.common import header, one_core, peak_gigabytes, row
from factory.machine import keep_freed_memory
from factory.synthesis.api import Context
from factory.synthesis.devices.backend import Backend
from factory.synthesis.engine import build_model
from factory.synthesis.registry import MODELS

SIDE = 512
SCALE = 0.06
SCREEN = {"size": "2048x2600", "pixels_per_degree": 48.5, "linear": True}
SCREEN_SCALES = {"luminance-metamer": 0.01, "energy-metamer": 0.06}


def _source() -> Tensor:
    return torch.from_numpy(data.camera() / 255).float()[None, None]


def _step_seconds(loss: Callable[[Tensor], Tensor], repeats: int) -> float:
    """The shortest time of a loss and its gradient."""
    images = torch.rand(1, 1, SIDE, SIDE, requires_grad=True)
    seconds = []
    for _ in range(repeats):
        began = time.process_time()
        torch.autograd.grad(loss(images), images)
        seconds.append(time.process_time() - began)
    return min(seconds)


def our_step(model_name: str) -> float:
    keep_freed_memory()  # A run's workers do this.
    setting = MODELS[model_name].read({"size": SIDE, "scale": SCALE})
    model = build_model(setting, setting.size, Context(Backend()))
    targets = model.analyze(_source())
    return _step_seconds(lambda images: model.loss(images, targets), repeats=10)


def peer_step(model_name: str, peer: Path) -> float:
    warnings.simplefilter("ignore")  # It warns of each scale whose windows are smaller than a pixel.
    sys.path.insert(0, str(peer))
    setting = MODELS[model_name]()
    has_energies = model_name == "energy-metamer"
    windows = importlib.import_module("pooling").PoolingWindows(
        SCALE,
        (SIDE, SIDE),
        min_eccentricity=setting.fovea_degrees,
        max_eccentricity=SIDE / 2 / setting.pixels_per_degree,
        num_scales=6 if has_energies else 1,
        window_type="gaussian",
        std_dev=1,
    )
    pyramid = SteerablePyramidFreq((SIDE, SIDE), height=6, order=3, is_complex=True)

    def statistics(images: Tensor) -> Tensor:
        pooled = [windows(images)]
        if has_energies:
            bands = pyramid(images)
            for scale in range(6):
                pooled.append(windows(bands[scale][:, 0].abs().square(), idx=scale))
        return torch.cat([values.flatten() for values in pooled])

    targets = statistics(_source())
    return _step_seconds(lambda images: (statistics(images) - targets).square().mean(), repeats=2)


def whole_screen(model_name: str, picture: Path) -> tuple[float, float, float]:
    """The seconds with preparing and scoring, the peak gigabytes, and the windows' error in gray levels of 255."""
    keep_freed_memory()
    began = time.process_time()
    result = factory.synthesize(picture, model_name, device="cpu", scale=SCREEN_SCALES[model_name], **SCREEN)
    return time.process_time() - began, peak_gigabytes(), 255 * result.scores["loss_after_matching"] ** 0.5


def main(peer: Path | None = None, screen: Path | None = None) -> None:
    header("Model", "Our step, ms", *(("Published step, ms", "Ratio") if peer else ()))
    for model_name in SCREEN_SCALES:
        with one_core() as process:
            seconds = process.submit(our_step, model_name).result()
        cells = [1000 * seconds]
        if peer:
            with one_core() as process:
                peer_seconds = process.submit(peer_step, model_name, peer).result()
            cells += [1000 * peer_seconds, peer_seconds / seconds]
        row(model_name, *cells)

    if screen:
        header("Model", "Scale", "Seconds", "Peak GB", "Error, gray levels")
        for model_name, scale in SCREEN_SCALES.items():
            with one_core() as process:
                row(model_name, scale, *process.submit(whole_screen, model_name, screen).result())


if __name__ == "__main__":
    typer.run(main)
