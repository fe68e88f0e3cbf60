"""Notes what a full-length synthesis hands to the optimizer at each stage, without descending.

A long descent cannot be stored, because it magnifies the rounding in which processors differ. So the optimizer is
replaced by a stand-in that jumps to a fixed image near the source, as if it had almost converged. No rounding then
carries over from one stage to the next, and each stage can be described by a few numbers.
"""

from functools import cache
from unittest.mock import patch

import numpy as np
import torch
from safetensors.torch import load_file
from torch.nn import functional

from factory.inputs.pictures.preparation import prepare
from factory.synthesis import engine
from factory.synthesis.api import Context
from factory.synthesis.devices.backend import Backend, ignore_progress
from factory.synthesis.optimize.lbfgs import Descent
from factory.synthesis.targets import per_image
from harness.weights import weights_file


@torch.no_grad()
def stages_of(setting, picture):
    """For each stage, a dict of numbers. The integers are exact, and the floats are subject to rounding."""
    model = engine.build_model(setting, setting.size, _context(weights_file(setting) if setting.files() else None))
    source = engine.PreparedSource(prepare(picture, setting.preparation()), picture.digest())
    original = engine.as_tensor(source.frame, model.context.device)[None]
    noise = engine.white_noise(source, setting.model, 0, model.output)[None]
    stages = []

    def jump(backend, problem, iterations, progress=None, budgets=None):
        steps = iterations if budgets is None else int(budgets)
        end = _near(original, problem)
        stages.append({"steps": steps, "history": min(problem.history, iterations)} | _measure(problem, end))
        return Descent(
            images=end,
            losses=problem.loss(end)[:, None].repeat(1, iterations + 1),
            iterations=torch.tensor([steps]),
            evaluations=torch.tensor([steps]),
            stalled=torch.tensor([False]),
            clipped=torch.zeros_like(end, dtype=torch.bool),
        )

    with patch.object(Backend, "minimize", jump):
        model.synthesize(noise, model.analyze(original), ignore_progress)
    return stages


@cache
def _context(weights_path):
    return Context(Backend(), load_file(weights_path) if weights_path else {})


def _white_noise(shape):
    return torch.from_numpy(np.random.RandomState(0).standard_normal(shape)).float()


def _near(original, problem):
    """The original at the stage's size and within its bounds, with a little gray noise."""
    size = problem.start.shape[2:]
    noisy = functional.interpolate(original, size, mode="area") + 0.01 * _white_noise(size)
    low, high = problem.bounds
    return noisy.clamp(per_image(low), per_image(high))


def _measure(problem, end):
    """Numbers that depend on every part of a problem: its bounds, start, loss, gradient and preconditioner."""
    low, high = problem.bounds
    with torch.enable_grad():
        images = end.clone().requires_grad_()
        end_loss = problem.loss(images)
        (gradient,) = torch.autograd.grad(end_loss.sum(), images)
    # White noise shows a preconditioner's gain at all frequencies together, and its differences that at the high ones.
    preconditioned = problem.precondition(_white_noise(end.shape))
    measures = {
        "lower_bound": low,
        "upper_bound": high,
        "start_mean": problem.start.mean(),
        "start_sd": problem.start.std(),
        "start_loss": problem.loss(problem.start),
        "end_loss": end_loss.detach(),
        "end_gradient_norm": gradient.norm(),
        "preconditioner_gain": preconditioned.std(),
        "preconditioner_fine_gain": preconditioned.diff(dim=3).std(),
    }
    return {name: float(f"{value.item():.5g}") for name, value in measures.items()}
