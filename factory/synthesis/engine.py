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
from factory.synthesis.backend import OnProgress
from factory.synthesis.lbfgs import Descent
from factory.synthesis.matching import LEVELS, match
from factory.synthesis.parameters import Size
from factory.synthesis.scores import Scorer
from factory.synthesis.setting import Setting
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
    crop, source_crop = ((..., *setting.crop(frame)) for frame in (model.output, model.frame))
    started = time.perf_counter()
    distinct = {source.pixels_digest: source.frame for source, _ in members}
    which = torch.tensor([list(distinct).index(source.pixels_digest) for source, _ in members], device=device)
    analysis = _analyzed(model, np.stack(list(distinct.values())))
    targets = {name: values[which] for name, values in analysis.targets.items()}
    drawn = drawn or [white_noise(source, setting.model, seed, model.output) for source, seed in members]
    noises = torch.stack([*drawn]).to(device)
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

    originals = as_tensor(analysis.frames[source_crop], device)[which]
    frames[crop] = stimuli = match(setting.match, frames[crop], targets.get("palette", originals), noises[crop])
    losses_after = model.loss(frames, targets).tolist()
    randoms = [noise.generator(source.pixels_digest, setting.model, seed, "scores") for source, seed in members]
    scores = analysis.scorer(stimuli, which, randoms)
    faults = _faults(free_images[crop], originals, free_curves, curves, losses_after)
    clipped_fractions = clipped[crop].float().mean((1, 2, 3)).tolist()
    stimuli, originals = stimuli.cpu(), originals.cpu()

    results: list[Stimulus | SynthesisFailed] = []
    for index, (source, _) in enumerate(members):
        if fault := faults[index] or model.fault(stimuli[index], originals[index], free_curves[index]):
            results.append(SynthesisFailed(fault))
            continue
        measures: dict[str, Any] = dict(zip(("iterations", "evaluations", "stop_reason"), endings[index], strict=True))
        measures |= _describe_curve(curves[index].numpy()) | scores[index]
        measures |= {
            "clipped_fraction": clipped_fractions[index],
            "loss_after_matching": losses_after[index],
            "synthesis_seconds": seconds,
            "batch_size": len(members),
        }
        pixels = (stimuli[index] * LEVELS).round().numpy().astype(np.uint16)
        results.append(Stimulus(pixels, source.frame[source_crop], measures))
    return results


def _faults(
    images: Tensor, originals: Tensor, free_curves: Tensor, curves: Tensor, losses_after: list[float]
) -> list[str | None]:
    """`images` are from before any matching, which would give each a plausible histogram."""
    images, originals = images.flatten(1), originals.flatten(1)
    spreads = torch.stack([originals.amax(1) - originals.amin(1), originals.std(1), images.std(1)], 1).tolist()

    def fault(index: int) -> str | None:
        (original_range, original_sd, sd), curve = spreads[index], free_curves[index]
        if original_range < 0.25 / 255:
            return "the prepared original is flat (zero contrast); use another picture or a larger size"
        if not (curve.isfinite().all() and np.isfinite(sd)):
            return "the loss or the image is not finite (NaN); the source's statistics are degenerate"
        if sd < 0.01 * original_sd:
            return "the image came out blank"
        if len(curve) > 1 and not curve[-1] < curve[0]:
            return f"the loss never moved from {curve[0]:.3g}; the source's statistics are degenerate"
        if not curves[index].isfinite().all():
            return "the loss is not finite (NaN) once the histogram is held; try match: none, or recipe: paper"
        return None if np.isfinite(losses_after[index]) else "the loss of the matched image is not finite (NaN)"

    return list(map(fault, range(len(images))))


def _describe_curve(curve: NDArray[np.float32]) -> dict[str, Any]:
    steps = np.unique(np.rint(np.geomspace(1, len(curve), _CURVE_POINTS)).astype(int)) - 1
    return {
        "loss_initial": float(curve[0]),
        "loss_before_matching": float(curve[-1]),
        "loss_curve": curve[steps].tolist(),
        "loss_curve_iterations": steps.tolist(),
    }
