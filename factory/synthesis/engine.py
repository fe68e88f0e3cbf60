"""Makes a batch of stimuli: analyze, synthesize, match, score."""

import pkgutil
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from factory.errors import SynthesisFailed
from factory.synthesis import noise
from factory.synthesis.api import Context, Model
from factory.synthesis.devices.backend import OnProgress
from factory.synthesis.matching.palette import LEVELS, match
from factory.synthesis.optimize.lbfgs import Descent
from factory.synthesis.quality.faults import Attempt, general_fault
from factory.synthesis.quality.scores import Scorer
from factory.synthesis.settings.base import Setting
from factory.synthesis.settings.parameters import Size
from factory.synthesis.targets import Targets

_CURVE_POINTS = 32


class PreparedSource(NamedTuple):
    frame: NDArray[np.uint16]  # (channels, height, width)
    pixels_digest: bytes  # of the picture before preparation


class _Analysis(NamedTuple):
    frames: NDArray[np.uint16]
    targets: Targets
    scorer: Scorer


_last_analyses: WeakKeyDictionary[Model[Any], _Analysis] = WeakKeyDictionary()


class _Course(NamedTuple):
    """How the synthesis of a batch went, by descent or in one pass."""

    frames: Tensor
    unmatched: Tensor  # the frames from before the model began to match anything
    clipped: Tensor
    losses: Tensor
    free_losses: Tensor  # up to `unmatched`
    endings: list[dict[str, Any]]  # under the catalog's names


@dataclass
class Stimulus:
    pixels: NDArray[np.uint16]
    original: NDArray[np.uint16]
    measures: dict[str, Any]  # under the catalog's names


def build_model(setting: Setting, frame: Size, context: Context) -> Model[Any]:
    return pkgutil.resolve_name(setting.implementation)(setting, frame, context)


def as_tensor(pixels: NDArray[np.uint16], device: torch.device) -> Tensor:
    return torch.from_numpy(pixels.astype(np.float32)).to(device) / LEVELS


def white_noise(source: PreparedSource, model: str, seed: int, frame: Size | None = None) -> Tensor:
    """`frame` is for a stimulus of another size than its source."""
    random = noise.generator(source.pixels_digest, model, seed, "start")
    return torch.from_numpy(random.standard_normal((len(source.frame), *(frame or source.frame.shape[1:])))).float()


def _analyzed(model: Model[Any], frames: NDArray[np.uint16]) -> _Analysis:
    """The last one is kept, as the seeds of a source follow one another."""
    if model not in _last_analyses or not np.array_equal(_last_analyses[model].frames, frames):
        _last_analyses.pop(model, None)  # its memory is needed
        sources = as_tensor(frames, model.context.device)
        scorer = Scorer(sources[..., *model.setting.crop(model.frame)])
        _last_analyses[model] = _Analysis(frames, model.analyze(sources), scorer)
    return _last_analyses[model]


@torch.no_grad()
def make(
    model: Model[Any],
    members: Sequence[tuple[PreparedSource, int]],
    progress: OnProgress = lambda share: None,
    drawn: Sequence[Tensor] = (),
) -> list[Stimulus | SynthesisFailed]:
    """One result for each pair of source and seed. A bad member fails alone.

    Their `white_noise` may have been `drawn` beforehand, so that the device need not wait for it.
    """
    setting, device = model.setting, model.context.device
    crop = (..., *setting.crop(model.output))
    source_crop = (..., *setting.crop(model.frame))
    started = time.perf_counter()
    distinct = {source.pixels_digest: source.frame for source, _ in members}
    which = torch.tensor([list(distinct).index(source.pixels_digest) for source, _ in members], device=device)
    analysis = _analyzed(model, np.stack(list(distinct.values())))
    targets = {name: values[which] for name, values in analysis.targets.items()}
    drawn = drawn or [white_noise(source, setting.model, seed, model.output) for source, seed in members]
    noises = torch.stack([*drawn]).to(device)
    made = model.synthesize(noises, targets, progress)
    course = _course_of_descent(made) if isinstance(made, Descent) else _course_of_one_pass(model, made, targets)
    seconds = (time.perf_counter() - started) / len(members)  # reading the losses has waited for the device

    originals = as_tensor(analysis.frames[source_crop], device)[which]
    palettes = targets.get("palette", originals)
    frames = course.frames.clone()
    stimuli = match(setting.match, frames[crop], palettes, noises[crop])
    frames[crop] = stimuli
    clipped = course.clipped[crop]
    if setting.match == "contrast":
        clipped = clipped | _at_an_end(stimuli)

    stored_losses = model.loss(frames, targets).tolist()
    own_scores = model.scores(frames, targets)
    randoms = [noise.generator(source.pixels_digest, setting.model, seed, "scores") for source, seed in members]
    scores = analysis.scorer(stimuli, which, randoms)
    clipped_fractions = clipped.float().mean((1, 2, 3)).tolist()
    stimuli, unmatched, originals, palettes = (
        images.cpu() for images in (stimuli, course.unmatched[crop], originals, palettes)
    )

    results: list[Stimulus | SynthesisFailed] = []
    for index, (source, _) in enumerate(members):
        attempt = Attempt(
            stimulus=stimuli[index],
            unmatched=unmatched[index],
            original=originals[index],
            palette=palettes[index],
            losses=course.free_losses[index],
            later_losses=course.losses[index],
            stored_loss=stored_losses[index],
            own_scores=own_scores[index],
        )
        if fault := general_fault(setting, attempt) or model.fault(attempt):
            results.append(SynthesisFailed(fault))
            continue
        measures = course.endings[index] | _describe_losses(attempt) | scores[index] | own_scores[index]
        measures |= {
            "clipped_fraction": clipped_fractions[index],
            "synthesis_seconds": seconds,
            "batch_size": len(members),
        }
        pixels = (attempt.stimulus * LEVELS).round().numpy().astype(np.uint16)
        results.append(Stimulus(pixels, source.frame[source_crop], measures))
    return results


def _course_of_descent(descent: Descent) -> _Course:
    free = descent.free or descent
    stops = zip(descent.iterations.tolist(), descent.evaluations.tolist(), descent.stalled.tolist(), strict=True)
    endings = [
        {"iterations": iterations, "evaluations": evaluations, "stop_reason": "stalled" if stalled else "iterations"}
        for iterations, evaluations, stalled in stops
    ]
    return _Course(descent.images, free.images, descent.clipped, descent.losses.cpu(), free.losses.cpu(), endings)


def _course_of_one_pass(model: Model[Any], frames: Tensor, targets: Targets) -> _Course:
    unmatched = targets.get("unmatched", frames)
    losses = model.loss(unmatched, targets)[:, None].cpu()
    ending = {"iterations": 0, "evaluations": 1, "stop_reason": "feedforward"}
    return _Course(frames, unmatched, _at_an_end(frames), losses, losses, [ending] * len(frames))


def _at_an_end(images: Tensor) -> Tensor:
    return (images <= 0) | (images >= 1)


def _describe_losses(attempt: Attempt) -> dict[str, Any]:
    curve = attempt.later_losses.numpy()
    steps = np.unique(np.rint(np.geomspace(1, len(curve), _CURVE_POINTS)).astype(int)) - 1
    return {
        "loss_initial": float(curve[0]),
        "loss_before_matching": float(attempt.losses[-1]),
        "loss_after_matching": attempt.stored_loss,
        "loss_curve": curve[steps].tolist(),
        "loss_curve_iterations": steps.tolist(),
    }
