"""Why a synthesis plainly failed, for reasons that hold for every model. Each model adds its own in `Model.fault`."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from factory.synthesis.matching.palette import contrast_error
from factory.synthesis.settings.base import FLAT_SD, Setting

_BLANK_SHARE = 0.01  # an image with less than this share of its original's SD is blank
_SRGB_SLOPE_AT_BLACK = 12.92  # small steps of light are that much larger in the gray levels of a dark picture
_CONTRAST_TOLERANCE = 1 / 255
_SAME_PICTURE_CORRELATION = 0.95


class Attempt(NamedTuple):
    """One finished member of a batch, before it is judged. Its images are (channels, height, width), on the CPU."""

    stimulus: Tensor  # as it would be stored
    unmatched: Tensor  # from before any matching, which would give even a blank image a plausible histogram
    original: Tensor
    palette: Tensor  # the image that the stimulus was matched to
    losses: Tensor  # at the start and after each iteration, until any matching begins
    all_losses: Tensor  # the same, including the iterations that hold the histogram
    stored_loss: float  # the loss of `stimulus`
    model_scores: dict[str, float | None]  # from `Model.scores`


def start_fault(start_picture: Tensor | None, attempt: Attempt) -> str | None:
    """A descent that starts from its own source would hand that source back as its metamer."""
    if start_picture is None:
        return None
    pixels = torch.stack([start_picture.flatten(), attempt.original.flatten()])
    correlation = float(torch.corrcoef(pixels)[0, 1])
    if correlation > _SAME_PICTURE_CORRELATION:
        return (
            f"start_from is the source itself, or nearly (they correlate at {correlation:.2f}), so the stimulus would "
            "be a copy; start from another picture"
        )
    return None


def general_fault(setting: Setting, attempt: Attempt) -> str | None:
    """The reason for which the attempt failed, or None."""
    original_sd = _largest_channel_sd(attempt.original)
    flat_sd = FLAT_SD / 255
    if setting.linear:
        flat_sd /= _SRGB_SLOPE_AT_BLACK
    if original_sd < flat_sd:
        return "the prepared original is flat (next to no contrast); use another picture or a larger size"

    sd = _largest_channel_sd(attempt.unmatched)
    losses = attempt.losses
    if not losses.isfinite().all() or not math.isfinite(sd):
        return "the loss or the image is not finite (NaN); the source's statistics are degenerate"
    if sd < _BLANK_SHARE * original_sd:
        return "the image came out blank"
    if len(losses) > 1 and losses[-1] >= losses[0]:
        return f"the loss never moved from {losses[0]:.3g}; the source's statistics are degenerate"
    if not attempt.all_losses.isfinite().all():
        return "the loss is not finite (NaN) once the histogram is held; try match: none, or recipe: paper"
    if not math.isfinite(attempt.stored_loss):
        return "the loss of the matched image is not finite (NaN); try match: none"

    if setting.match == "contrast":
        error = float(contrast_error(attempt.stimulus[None], attempt.palette[None]))
        if error > _CONTRAST_TOLERANCE:
            return (
                f"the original's mean and SD cannot be matched between black and white (off by {255 * error:.1f} of "
                "255); use match: histogram or none"
            )
    return None


def missed_statistics(attempt: Attempt, loss: float, share: float) -> str | None:
    """The reason for a failure if `loss` is over that `share` of the attempt's starting loss, or else None."""
    starting_loss = float(attempt.losses[0])
    if loss <= share * starting_loss:
        return None
    return (
        f"the statistics were not reached (the loss went from {starting_loss:.3g} to {loss:.3g}); try another seed or "
        "more iterations"
    )


def _largest_channel_sd(image: Tensor) -> float:
    return float(image.std((1, 2)).max())
