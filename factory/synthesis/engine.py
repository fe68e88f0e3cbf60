"""Makes a batch of stimuli: analyze, synthesize, match, score."""

import pkgutil
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from factory.errors import SynthesisFailed
from factory.synthesis import noise
from factory.synthesis.api import Context, Model
from factory.synthesis.backend import OnProgress
from factory.synthesis.lbfgs import Descent
from factory.synthesis.matching import LEVELS, match
from factory.synthesis.parameters import Size
from factory.synthesis.scores import Scorer
from factory.synthesis.setting import Setting
from factory.synthesis.targets import Targets

_CURVE_POINTS = 32


@dataclass(eq=False)
class PreparedSource:
    """Keep one for all its seeds, as it remembers its statistics."""

    frame: NDArray[np.uint16]  # (channels, height, width)
    pixels_digest: bytes  # of the picture before preparation
    analysis: tuple[Model[Any], Targets, Scorer] | None = field(default=None, repr=False)


@dataclass
class Stimulus:
    pixels: NDArray[np.uint16]
    original: NDArray[np.uint16]
    measures: dict[str, Any]  # under the catalog's names


def build_model(setting: Setting, frame: Size, context: Context) -> Model[Any]:
    return pkgutil.resolve_name(setting.implementation)(setting, frame, context)


def as_tensor(pixels: NDArray[np.uint16], device: torch.device) -> Tensor:
    return torch.from_numpy(pixels.astype(np.float32)).to(device) / LEVELS


def white_noise(source: PreparedSource, model: str, seed: int) -> Tensor:
    random = noise.generator(source.pixels_digest, model, seed, "start")
    return torch.from_numpy(random.standard_normal(source.frame.shape)).float()


def _analyzed(model: Model[Any], source: PreparedSource) -> tuple[Targets, Scorer]:
    if not source.analysis or source.analysis[0] is not model:
        frame = as_tensor(source.frame, model.context.device)
        source.analysis = model, model.analyze(frame[None]), Scorer(frame[:, *model.setting.crop(model.frame)])
    return source.analysis[1:]


@torch.no_grad()
def make(
    model: Model[Any], members: Sequence[tuple[PreparedSource, int]], progress: OnProgress = lambda share: None
) -> list[Stimulus | SynthesisFailed]:
    """One result for each pair of source and seed. A bad member fails alone."""
    setting, device = model.setting, model.context.device
    crop = (..., *setting.crop(model.frame))
    started = time.perf_counter()
    each, scorers = zip(*(_analyzed(model, source) for source, _ in members), strict=True)
    targets = {name: torch.cat([one[name] for one in each]) for name in each[0]}
    noises = torch.stack([white_noise(source, setting.model, seed) for source, seed in members]).to(device)
    made = model.synthesize(noises, targets, progress)
    if isinstance(made, Descent):
        frames, curves, free = made.images.clone(), made.losses.cpu(), made.free or made
        free_images, free_curves, clipped = free.images, free.losses.cpu(), made.clipped
        stops = zip(made.iterations.tolist(), made.evaluations.tolist(), made.stalled.tolist(), strict=True)
        endings = [(steps, trials, "stalled" if stalled else "iterations") for steps, trials, stalled in stops]
    else:
        frames, free_images, clipped = made.clone(), made, (made <= 0) | (made >= 1)
        curves = free_curves = model.loss(made, targets)[:, None].cpu()
        endings = [(0, 1, "feedforward")] * len(members)
    seconds = (time.perf_counter() - started) / len(members)  # reading the losses has waited for the device

    originals = as_tensor(np.stack([source.frame[crop] for source, _ in members]), device)
    frames[crop] = stimuli = match(setting.match, frames[crop], originals, noises[crop])
    losses_after = model.loss(frames, targets).tolist()

    results: list[Stimulus | SynthesisFailed] = []
    for index, (source, seed) in enumerate(members):
        fault = _fault(free_images[index][crop], originals[index], free_curves[index].numpy(), losses_after[index])
        if not (fault or curves[index].isfinite().all()):
            fault = "the loss is not finite (NaN) once the histogram is held; try match: none, or recipe: paper"
        if fault := fault or model.fault(stimuli[index], originals[index], free_curves[index]):
            results.append(SynthesisFailed(fault))
            continue
        measures: dict[str, Any] = dict(zip(("iterations", "evaluations", "stop_reason"), endings[index], strict=True))
        measures |= _describe_curve(curves[index].numpy())
        measures |= scorers[index](stimuli[index], noise.generator(source.pixels_digest, setting.model, seed, "scores"))
        measures |= {
            "clipped_fraction": float(clipped[index][crop].float().mean()),
            "loss_after_matching": losses_after[index],
            "synthesis_seconds": seconds,
            "batch_size": len(members),
        }
        pixels = (stimuli[index] * LEVELS).round().cpu().numpy().astype(np.uint16)
        results.append(Stimulus(pixels, source.frame[crop], measures))
    return results


def _fault(image: Tensor, original: Tensor, curve: NDArray[np.float32], loss_after: float) -> str | None:
    """Judged before matching, which would give any image a plausible histogram."""
    if original.max() - original.min() < 0.25 / 255:
        return "the prepared original is flat (zero contrast); use another picture or a larger size"
    if not (np.isfinite(curve).all() and image.isfinite().all()):
        return "the loss or the image is not finite (NaN); the source's statistics are degenerate"
    if image.std() < 0.01 * original.std():
        return "the image came out blank"
    if len(curve) > 1 and not curve[-1] < curve[0]:
        return f"the loss never moved from {curve[0]:.3g}; the source's statistics are degenerate"
    return None if np.isfinite(loss_after) else "the loss of the matched image is not finite (NaN)"


def _describe_curve(curve: NDArray[np.float32]) -> dict[str, Any]:
    steps = np.unique(np.rint(np.geomspace(1, len(curve), _CURVE_POINTS)).astype(int)) - 1
    return {
        "loss_initial": float(curve[0]),
        "loss_before_matching": float(curve[-1]),
        "loss_curve": curve[steps].tolist(),
        "loss_curve_iterations": steps.tolist(),
    }
