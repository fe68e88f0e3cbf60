"""The CNN textures beside plain PyTorch, in CPU seconds on one core: a step, and a whole stimulus as it is stored.

python -m benchmarks.cnn [PICTURE...] [--only steps|baselines|stimuli] [--models conv5] [--to FOLDER] [--reuse]
(about 2 minutes for the steps, and 40 for the stimuli)

The models take the pictures in turn. For AVX2 figures on an AVX-512 core, set NUMBA_CPU_NAME=haswell,
NUMBA_CPU_FEATURES=+avx,+avx2,+fma, ATEN_CPU_CAPABILITY=avx2, ONEDNN_MAX_CPU_ISA=AVX2 and MKL_ENABLE_INSTRUCTIONS=AVX2.
"""

import time
from collections.abc import Iterator
from enum import StrEnum
from itertools import cycle
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import typer

import factory
from benchmarks.common import header, one_core, row
from factory.inputs.pictures.files import decode, encode_png
from factory.inputs.pictures.pixels import WHITE, quantize
from factory.inputs.pictures.preparation import prepare
from factory.inputs.pictures.samples import sample_path
from factory.machine import keep_freed_memory
from factory.synthesis import engine
from factory.synthesis.api import Context
from factory.synthesis.devices.backend import Backend
from factory.synthesis.matching.palette import match
from factory.synthesis.registry import MODELS
from harness import plain
from harness.measures import ring_powers
from harness.weights import weights_of

SAMPLES = "grass", "immunohistochemistry"  # no default was tuned on these
_ROUNDS = 3
_STEPS = 5


class Part(StrEnum):
    steps = "steps"
    baselines = "baselines"
    stimuli = "stimuli"


def _inputs(model: str, path: Path):
    """The paper's setting, its weights, the original, and the noise of seed 0."""
    setting = MODELS[model].read({"network": "vgg16", "recipe": "paper"})
    picture = decode(path.read_bytes())
    source = engine.PreparedSource(prepare(picture, setting.preparation()), picture.digest())
    original = torch.from_numpy(source.frame[0] / WHITE).float()
    return setting, weights_of(setting), original, engine.white_noise(source, model, 0)[0]


def _step_seconds(loss, image: torch.Tensor) -> list[float]:
    seconds = []
    for _ in range(1 + _STEPS):
        began = time.process_time()
        torch.autograd.grad(loss(image.requires_grad_()), image)
        seconds.append(time.process_time() - began)
    return seconds[1:]


def plain_steps(model: str, path: Path) -> list[float]:
    setting, weights, original, noise = _inputs(model, path)
    return _step_seconds(plain.GramLoss(setting, weights, original), plain.gray_noise(original, noise))


def our_steps(model: str, path: Path) -> list[float]:
    keep_freed_memory()  # as in a run's workers; `factory.synthesize` leaves its caller's allocator alone
    setting, weights, original, noise = _inputs(model, path)
    made = engine.build_model(setting, setting.size, Context(Backend(), weights))
    targets = made.analyze(original[None, None])
    return _step_seconds(lambda image: made.loss(image[None, None], targets), plain.gray_noise(original, noise))


def plain_stimulus(model: str, path: Path) -> dict:
    setting, weights, original, noise = _inputs(model, path)
    began = time.process_time()
    curve = []
    loss = plain.GramLoss(setting, weights, original)
    bounds = (original.min().item(), original.max().item())
    image = plain.scipy_descent(loss, plain.gray_noise(original, noise), *bounds, setting.iterations, curve.append)
    stored = match("histogram", image[None, None], original[None, None], noise[None, None])[0, 0]
    return {"seconds": time.process_time() - began, "image": stored.numpy(), "iterations": len(curve)}


def our_stimulus(model: str, path: Path) -> dict:
    """Like the baseline's, its time leaves out what a process does once: loading the libraries and the network."""
    factory.synthesize(path, model, network="vgg16", device="cpu", size=32, iterations=3)
    began = time.process_time()
    image, scores = factory.synthesize(path, model, network="vgg16", device="cpu")
    return {"seconds": time.process_time() - began, "image": image, "iterations": scores["iterations"]}


def stored_losses(model: str, path: Path, images: list[np.ndarray]) -> list[float]:
    """Both are judged by the plain loss."""
    setting, weights, original, _ = _inputs(model, path)
    loss = plain.GramLoss(setting, weights, original)
    return [loss(torch.from_numpy(image).float()).item() for image in images]


def _compare_steps(cases, theirs, own) -> None:
    header("Model", "Source", "Plain step, ms", "Ours, ms", "Ratio")
    for model, path in cases:
        # In turns, so that both meet the same neighbors on the machine.
        rounds = [
            [theirs.submit(plain_steps, model, path).result(), own.submit(our_steps, model, path).result()]
            for _ in range(_ROUNDS)
        ]
        slow, fast = 1000 * np.median(rounds, (0, 2))
        row(model, path.stem, slow, fast, slow / fast)


def _baselines(cases, theirs, folder: Path, reuse: bool) -> Iterator[dict]:
    folder.mkdir(parents=True, exist_ok=True)
    for model, path in cases:
        kept = folder / f"{path.stem}-{model}-plain.npz"
        if not (reuse and kept.exists()):
            np.savez(kept, **theirs.submit(plain_stimulus, model, path).result())
        yield {name: value[()] for name, value in np.load(kept).items()}


def _compare_stimuli(cases, baselines: Iterator[dict], theirs, own, folder: Path) -> None:
    columns = [f"{what}, {whose}" for what in ("Iterations", "Stored loss", "Seconds") for whose in ("plain", "ours")]
    header("Model", "Source", *columns, "Ratio", "Ring ratios")
    for (model, path), slow in zip(cases, baselines, strict=True):
        fast = own.submit(our_stimulus, model, path).result()
        images = [slow["image"], fast["image"]]
        for whose, image in zip(("plain", "ours"), images, strict=True):
            (folder / f"{path.stem}-{model}-{whose}.png").write_bytes(encode_png(quantize(image[None])))
        losses = theirs.submit(stored_losses, model, path, images).result()
        rings = " ".join(f"{ratio:.2f}" for ratio in ring_powers(images[1]) / ring_powers(images[0]))
        seconds = slow["seconds"], fast["seconds"], slow["seconds"] / fast["seconds"]
        row(model, path.stem, slow["iterations"], fast["iterations"], *losses, *seconds, rings)


def main(
    pictures: Annotated[list[Path] | None, typer.Argument()] = None,
    only: Part | None = None,
    models: str = "conv1,conv2,conv3,conv4,conv5,powerspec",
    to: Path = Path("out/cnn"),
    reuse: Annotated[bool, typer.Option(help="Take the baselines that an earlier run left in the folder")] = False,
) -> None:
    cases = list(zip(models.split(","), cycle(pictures or map(sample_path, SAMPLES))))
    if only in (None, Part.steps):
        with one_core() as theirs, one_core() as own:
            _compare_steps(cases, theirs, own)
    if only in (None, Part.stimuli):
        with one_core() as theirs, one_core() as own:
            _compare_stimuli(cases, _baselines(cases, theirs, to, reuse), theirs, own, to)
    if only == Part.baselines:
        header("Model", "Source", "Iterations", "Seconds")
        with one_core() as theirs:
            for (model, path), made in zip(cases, _baselines(cases, theirs, to, reuse), strict=True):
                row(model, path.stem, made["iterations"], made["seconds"])


if __name__ == "__main__":
    typer.run(main)
