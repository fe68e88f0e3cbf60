"""What color, a larger output and a whole scene cost: CPU seconds on one core, with preparation and scores.

python -m benchmarks.options      (about 8 minutes)
"""

import time
from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np
import typer

import factory
from benchmarks.common import header, one_core, peak_gigabytes, row
from factory.inputs.pictures.preparation import prepare_sample
from factory.machine import keep_freed_memory
from factory.synthesis.geometry.windows import log_polar
from factory.synthesis.registry import MODELS
from harness.measures import ring_powers

SHORT = {"network": "vgg16", "iterations": 45}  # each step costs the same, and the recipe's shares stay
MODELS_IN_COLOR = {
    "conv1": {"network": "vgg16"},
    "conv3": SHORT,
    "conv5": SHORT,
    "ps": {},
    "fast-fs-texform": {},
    "fs-texform": {},
}
SCENE = {"size": 1024, "scale": 0.21, "pixels_per_degree": 40}


class Timed(NamedTuple):
    seconds: float
    image: np.ndarray


def synthesize_timed(sample: str, model: str, parameters: dict) -> Timed:
    keep_freed_memory()
    factory.synthesize(f"sample:{sample}", model, device="cpu", **parameters | {"iterations": 3})  # loads the kernels
    began = time.process_time()
    image, _ = factory.synthesize(f"sample:{sample}", model, device="cpu", **parameters)
    return Timed(time.process_time() - began, image)


def seam_strength(image: np.ndarray) -> float:
    """The squared step across the edge of a tile, over the largest between two rows or columns inside it."""
    ratios = []
    for axis in 0, 1:
        steps = np.square(image - np.roll(image, 1, axis)).mean(1 - axis)
        ratios.append(float(steps[0] / steps[1:].max()))
    return max(ratios)


def color(process: Executor) -> None:
    header("Model", "Gray, s", "Color, s", "Ratio")
    for model, parameters in MODELS_IN_COLOR.items():
        gray = process.submit(synthesize_timed, "rocket", model, parameters).result()
        rgb = process.submit(synthesize_timed, "rocket", model, parameters | {"color": True}).result()
        row(model, gray.seconds, rgb.seconds, rgb.seconds / gray.seconds)


def larger(process: Executor) -> None:
    header("Model", "Output", "Seconds a megapixel", "Power over the source's, by ring", "Seam over the strongest line")
    source = prepare_sample("grass", MODELS["ps"]().preparation())[0]
    runs = [("ps", {}, (256, 512, 768)), ("conv2", SHORT | {"iterations": 100}, (256, 512))]
    for model, parameters, sides in runs:
        for side in sides:
            tiled = parameters | {"output_size": side, "tile": True}
            seconds, image = process.submit(synthesize_timed, "grass", model, tiled).result()
            rings = " ".join(f"{ratio:.2f}" for ratio in ring_powers(image) / ring_powers(source))
            row(model, side, 1e6 * seconds / side**2, rings, seam_strength(image))


def scene(process: Executor) -> None:
    setting = MODELS["fs-metamer"].read(SCENE)
    windows = log_polar(setting.size, setting.scale, setting.aspect, setting.fixation, setting.fovea())
    seconds, _ = process.submit(synthesize_timed, "rocket", "fs-metamer", SCENE).result()
    peak = process.submit(peak_gigabytes).result()
    print(f"\nfs-metamer at 1,024 px with {len(windows)} windows: {seconds:.0f} s and {peak:.2f} GB")


def main(only: str = "") -> None:
    """`only` picks one part: color, larger or scene."""
    for part in color, larger, scene:
        if only in part.__name__:
            with one_core() as process:
                part(process)


if __name__ == "__main__":
    typer.run(main)
