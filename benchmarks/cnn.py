"""CPU seconds for each CNN model to reach the final loss of plain PyTorch with SciPy's L-BFGS-B, from the same start.

python -m benchmarks.cnn [--models conv5] [--iterations 200]      (about 75 minutes with the defaults)
"""

import time
from contextlib import suppress

import torch
import typer

from benchmarks.common import Reached, header, one_core, row
from factory.inputs.preparation import prepare_sample
from factory.machine import keep_freed_memory
from factory.synthesis import engine
from factory.synthesis.api import Context
from factory.synthesis.backend import Backend
from factory.synthesis.registry import MODELS
from harness import plain
from harness.weights import weights_of

SOURCES = ("gravel", "grass", "brick")


def _inputs(model: str, sample: str, iterations: int):
    setting = MODELS[model](network="vgg16", recipe="paper", iterations=iterations)
    source = torch.from_numpy(prepare_sample(sample, setting.preparation()))[0]
    noise = torch.randn(1, *source.shape, generator=torch.Generator().manual_seed(0))
    return setting, weights_of(setting), source, noise


def baseline(model: str, sample: str, iterations: int) -> list[tuple[float, float]]:
    """Seconds and loss after each iteration."""
    setting, weights, source, noise = _inputs(model, sample, iterations)
    start, curve = plain.gray_noise(source, noise[0]), []
    began = time.process_time()
    loss, low, high = plain.GramLoss(setting, weights, source), source.min().item(), source.max().item()
    plain.scipy_descent(
        loss, start, low, high, iterations, lambda value: curve.append((time.process_time() - began, value))
    )
    return curve


def ours(model: str, sample: str, iterations: int, goals: list[float]) -> list[tuple[float, int]]:
    """Seconds and evaluations to each goal, counting the packing of filters and the analysis."""
    keep_freed_memory()
    setting, weights, source, noise = _inputs(model, sample, 3 * iterations)
    began, reached, evaluations = time.process_time(), [], 0
    made = engine.build_model(setting, setting.size, Context(Backend(), weights))
    loss = made.loss

    def watched(images, targets):
        nonlocal evaluations
        value, evaluations = loss(images, targets), evaluations + 1
        if value.item() <= goals[len(reached)]:
            reached.append((time.process_time() - began, evaluations))
        if len(reached) == len(goals):
            raise Reached
        return value

    made.loss = watched
    with suppress(Reached), torch.no_grad():
        made.synthesize(noise[None], made.analyze(source[None, None]), lambda share: None)
    return reached + [(float("inf"), evaluations)] * (len(goals) - len(reached))


def main(models: str = "conv1,conv2,conv3,conv5,powerspec,conv4", iterations: int = 200, full: int = 1000) -> None:
    """conv5 of the first source goes on to `full` iterations."""
    header("Model", "Source", "Iterations", "Loss", "Baseline, s", "Ours, s", "Evaluations", "Ratio")
    with one_core() as theirs, one_core() as own:
        own.submit(ours, "conv2", SOURCES[0], 1, [0.0]).result()  # compiles the kernels
        for model in models.split(","):
            for sample in SOURCES:
                marks = [iterations, full] if (model, sample) == ("conv5", SOURCES[0]) and full else [iterations]
                curve = theirs.submit(baseline, model, sample, marks[-1]).result()
                points = [curve[:mark][-1] for mark in marks]
                reached = own.submit(ours, model, sample, marks[-1], [loss for _, loss in points]).result()
                for mark, (slow, loss), (fast, evaluations) in zip(marks, points, reached, strict=True):
                    row(model, sample, min(mark, len(curve)), loss, round(slow), fast, evaluations, slow / fast)


if __name__ == "__main__":
    typer.run(main)
