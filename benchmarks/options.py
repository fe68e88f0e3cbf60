"""What color, a larger output and a whole scene cost: CPU seconds on one core, with preparation and scores.

python -m benchmarks.options      (about 8 minutes)
"""

import time

import numpy as np
import typer

import factory
from benchmarks.common import header, one_core, peak_gigabytes, row
from factory.inputs.pictures.preparation import prepare_sample
from factory.machine import keep_freed_memory
from factory.synthesis.pyramid.windows import log_polar
from factory.synthesis.registry import MODELS
from factory.synthesis.settings.parameters import Size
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


def timed(sample: str, model: str, given: dict) -> tuple[float, np.ndarray]:
    keep_freed_memory()
    factory.synthesize(f"sample:{sample}", model, device="cpu", **given | {"iterations": 3})  # loads the kernels
    began = time.process_time()
    image = factory.synthesize(f"sample:{sample}", model, device="cpu", **given).image
    return time.process_time() - began, image


def color(own) -> None:
    header("Model", "Gray, s", "Color, s", "Ratio")
    for model, given in MODELS_IN_COLOR.items():
        gray, rgb = (own.submit(timed, "rocket", model, given | {"color": one}).result()[0] for one in (False, True))
        row(model, gray, rgb, rgb / gray)


def larger(own) -> None:
    header("Model", "Output", "Seconds a megapixel", "Power over the source's, by ring", "Seam over the strongest line")
    source = prepare_sample("grass", MODELS["ps"]().preparation())[0]
    for model, given, sides in ("ps", {}, (256, 512, 768)), ("conv2", SHORT | {"iterations": 100}, (256, 512)):
        for side in sides:
            seconds, image = own.submit(timed, "grass", model, given | {"output_size": side, "tile": True}).result()
            rings = " ".join(f"{ratio:.2f}" for ratio in ring_powers(image) / ring_powers(source))
            steps = [np.square(image - np.roll(image, 1, axis)).mean(1 - axis) for axis in (0, 1)]
            row(model, side, 1e6 * seconds / side**2, rings, max(float(one[0] / one[1:].max()) for one in steps))


def scene(own) -> None:
    setting = MODELS["fs-metamer"].read(SCENE)
    count = len(log_polar(Size(1024, 1024), setting.scale, setting.aspect, setting.fixation, setting.fovea()))
    seconds, _ = own.submit(timed, "rocket", "fs-metamer", SCENE).result()
    peak = own.submit(peak_gigabytes).result()
    print(f"\nfs-metamer at 1,024 px with {count} windows: {seconds:.0f} s and {peak:.2f} GB")


def main(only: str = "") -> None:
    for part in color, larger, scene:
        if only in part.__name__:
            with one_core() as own:
                part(own)


if __name__ == "__main__":
    typer.run(main)
