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
from factory.synthesis.devices.backend import OnProgress, ignore_progress
from factory.synthesis.matching.palette import WHITE, is_black_or_white, match
from factory.synthesis.optimize.lbfgs import Descent
from factory.synthesis.quality.faults import Attempt, general_fault, start_fault
from factory.synthesis.quality.scores import Scorer
from factory.synthesis.settings.base import Setting
from factory.synthesis.settings.parameters import Size
from factory.synthesis.targets import Targets

_CURVE_POINTS = 32  # the most that the catalog keeps of a loss curve

Columns = dict[str, Any]  # values of one stimulus, under the catalog's names


class PreparedSource(NamedTuple):
    frame: NDArray[np.uint16]  # (channels, height, width)
    pixels_digest: bytes  # the hash of the picture before preparation


Member = tuple[PreparedSource, int]  # one stimulus of a batch: its source and its seed


@dataclass
class Stimulus:
    pixels: NDArray[np.uint16]  # (channels, height, width)
    original: NDArray[np.uint16]
    measures: Columns


class _Analysis(NamedTuple):
    """What is computed once for each distinct source of a batch."""

    frames: NDArray[np.uint16]
    targets: Targets
    scorer: Scorer


class _Synthesized(NamedTuple):
    """What a model made of a batch, by descent or in one pass. The images are whole frames."""

    frames: Tensor
    unmatched: Tensor  # the frames from before the model began to match anything
    clipped: Tensor  # for each pixel, whether it is held at a bound
    all_losses: Tensor  # at the start and after each iteration, on the CPU
    unmatched_losses: Tensor  # the same, up to `unmatched`
    columns: list[Columns]  # the number of steps, and why they ended


class _Matched(NamedTuple):
    """A batch after `match`. All but `frames` are cropped to the stimulus."""

    frames: Tensor
    stimuli: Tensor
    unmatched: Tensor
    originals: Tensor
    palettes: Tensor
    clipped: Tensor


_last_analyses: WeakKeyDictionary[Model[Any], _Analysis] = WeakKeyDictionary()


def build_model(setting: Setting, frame: Size, context: Context) -> Model[Any]:
    model_class = pkgutil.resolve_name(setting.implementation)
    return model_class(setting, frame, context)


def as_tensor(pixels: NDArray[np.uint16], device: torch.device) -> Tensor:
    """Turns 16-bit pixels into floats in 0..1."""
    return torch.from_numpy(pixels.astype(np.float32)).to(device) / WHITE


def white_noise(source: PreparedSource, model: str, seed: int, frame: Size | None = None) -> Tensor:
    """The (channels, height, width) noise that a stimulus starts from. It has the source's size, or that of `frame`."""
    channels, height, width = source.frame.shape
    if frame:
        height, width = frame
    random = noise.generator(source.pixels_digest, model, seed, "start")
    return torch.from_numpy(random.standard_normal((channels, height, width))).float()


@torch.no_grad()
def make(
    model: Model[Any],
    members: Sequence[Member],
    progress: OnProgress = ignore_progress,
    drawn: Sequence[Tensor] = (),
) -> list[Stimulus | SynthesisFailed]:
    """Returns a result for each pair of source and seed. A bad member fails alone.

    `drawn` may have each member's `white_noise`, so that the device need not wait while it is drawn.
    """
    setting = model.setting
    device = model.context.device
    started = time.perf_counter()

    distinct_frames, source_numbers = _distinct_sources(members)
    source_index = torch.tensor(source_numbers, device=device)
    analysis = _analyze(model, distinct_frames)
    targets = {name: values[source_index] for name, values in analysis.targets.items()}

    if not drawn:
        drawn = [white_noise(source, setting.model, seed, model.output) for source, seed in members]
    noises = torch.stack(list(drawn)).to(device)
    synthesized = _synthesize(model, noises, targets, progress)
    # The losses are on the CPU by now, so the device has finished.
    timing = {"synthesis_seconds": (time.perf_counter() - started) / len(members), "batch_size": len(members)}

    distinct_originals = distinct_frames[..., *setting.crop(model.frame)]
    originals = as_tensor(distinct_originals, device)[source_index]
    matched = _match(model, synthesized, originals, targets, noises)

    attempts = _attempts(model, synthesized, matched, targets)
    randoms = [noise.generator(source.pixels_digest, setting.model, seed, "scores") for source, seed in members]
    scores = analysis.scorer(matched.stimuli, source_index, randoms)
    clipped_fractions = matched.clipped.float().mean((1, 2, 3)).tolist()

    results: list[Stimulus | SynthesisFailed] = []
    for index, attempt in enumerate(attempts):
        fault = _fault(model, attempt)
        if fault:
            results.append(SynthesisFailed(fault))
            continue
        measures = {
            **synthesized.columns[index],
            **_loss_columns(attempt),
            **scores[index],
            **attempt.model_scores,
            "clipped_fraction": clipped_fractions[index],
            **timing,
        }
        pixels = (attempt.stimulus * WHITE).round().numpy().astype(np.uint16)
        results.append(Stimulus(pixels, distinct_originals[source_numbers[index]], measures))
    return results


def _distinct_sources(members: Sequence[Member]) -> tuple[NDArray[np.uint16], list[int]]:
    """The frames of the distinct sources, stacked, and for each member the index of its own."""
    frames = {source.pixels_digest: source.frame for source, _ in members}
    digests = list(frames)
    indices = [digests.index(source.pixels_digest) for source, _ in members]
    return np.stack(list(frames.values())), indices


def _analyze(model: Model[Any], frames: NDArray[np.uint16]) -> _Analysis:
    """Each model's last analysis is reused, because the seeds of a source follow one another."""
    if model in _last_analyses and np.array_equal(_last_analyses[model].frames, frames):
        return _last_analyses[model]
    _last_analyses.pop(model, None)  # its memory is needed for the new one
    sources = as_tensor(frames, model.context.device)
    scorer = Scorer(sources[..., *model.setting.crop(model.frame)])
    _last_analyses[model] = _Analysis(frames, model.analyze(sources), scorer)
    return _last_analyses[model]


def _synthesize(model: Model[Any], noises: Tensor, targets: Targets, progress: OnProgress) -> _Synthesized:
    result = model.synthesize(noises, targets, progress)
    if isinstance(result, Descent):
        return _from_descent(result)
    return _from_one_pass(model, result, targets)


def _from_descent(descent: Descent) -> _Synthesized:
    columns = []
    counts = zip(descent.iterations.tolist(), descent.evaluations.tolist(), descent.stalled.tolist(), strict=True)
    for iterations, evaluations, stalled in counts:
        stop_reason = "stalled" if stalled else "iterations"
        columns.append({"iterations": iterations, "evaluations": evaluations, "stop_reason": stop_reason})
    free_descent = descent if descent.free is None else descent.free
    return _Synthesized(
        frames=descent.images,
        unmatched=free_descent.images,
        clipped=descent.clipped,
        all_losses=descent.losses.cpu(),
        unmatched_losses=free_descent.losses.cpu(),
        columns=columns,
    )


def _from_one_pass(model: Model[Any], frames: Tensor, targets: Targets) -> _Synthesized:
    unmatched = targets.get("unmatched", frames)
    losses = model.loss(unmatched, targets)[:, None].cpu()  # a curve of one point
    return _Synthesized(
        frames=frames,
        unmatched=unmatched,
        clipped=is_black_or_white(frames),
        all_losses=losses,
        unmatched_losses=losses,
        columns=[{"iterations": 0, "evaluations": 1, "stop_reason": "feedforward"}] * len(frames),
    )


def _match(
    model: Model[Any], synthesized: _Synthesized, originals: Tensor, targets: Targets, noises: Tensor
) -> _Matched:
    """Crops the stimuli from their frames, and gives them the histogram or the contrast of their palettes."""
    crop = (..., *model.setting.crop(model.output))
    palettes = targets.get("palette", originals)
    frames = synthesized.frames.clone()
    stimuli = match(model.setting.match, frames[crop], palettes, noises[crop])
    frames[crop] = stimuli  # the loss takes whole frames

    clipped = synthesized.clipped[crop]
    if model.setting.match == "contrast":
        clipped = clipped | is_black_or_white(stimuli)
    return _Matched(frames, stimuli, synthesized.unmatched[crop], originals, palettes, clipped)


def _attempts(model: Model[Any], synthesized: _Synthesized, matched: _Matched, targets: Targets) -> list[Attempt]:
    """Splits a batch into its members. Each tensor is brought to the CPU in one transfer."""
    stored_losses = model.loss(matched.frames, targets).tolist()
    model_scores = model.scores(matched.frames, targets)
    stimuli = matched.stimuli.cpu()
    unmatched = matched.unmatched.cpu()
    originals = matched.originals.cpu()
    palettes = matched.palettes.cpu()
    return [
        Attempt(
            stimulus=stimuli[index],
            unmatched=unmatched[index],
            original=originals[index],
            palette=palettes[index],
            losses=synthesized.unmatched_losses[index],
            all_losses=synthesized.all_losses[index],
            stored_loss=stored_losses[index],
            model_scores=model_scores[index],
        )
        for index in range(len(stimuli))
    ]


def _fault(model: Model[Any], attempt: Attempt) -> str | None:
    fault = start_fault(model.context.weights.get("start_from"), attempt)
    if fault is None:
        fault = general_fault(model.setting, attempt)
    if fault is None:
        fault = model.fault(attempt)
    return fault


def _loss_columns(attempt: Attempt) -> Columns:
    curve = attempt.all_losses.numpy()
    # The points that are kept lie evenly on a logarithmic axis of iterations.
    counts = np.rint(np.geomspace(1, len(curve), _CURVE_POINTS)).astype(int)
    iterations = np.unique(counts) - 1
    return {
        "loss_initial": float(curve[0]),
        "loss_before_matching": float(attempt.losses[-1]),
        "loss_after_matching": attempt.stored_loss,
        "loss_curve": curve[iterations].tolist(),
        "loss_curve_iterations": iterations.tolist(),
    }
