"""Why a synthesis plainly failed, for reasons that hold for every model. Each model adds its own in `Model.fault`."""

import math
from typing import NamedTuple

from torch import Tensor

from factory.synthesis.matching.palette import contrast_error
from factory.synthesis.settings.base import FLAT_SD, Setting

_BLANK = 0.01  # of the original's SD
_SLOPE_AT_BLACK = 12.92  # of the sRGB curve, which makes small steps of light that much larger in a dark picture
_CONTRAST_MISSED = 1 / 255


class Attempt(NamedTuple):
    """One member of a batch. Its images are (channels, height, width), on the CPU."""

    stimulus: Tensor  # as it would be stored
    unmatched: Tensor  # from before any matching, which would give even a blank image a plausible histogram
    original: Tensor
    palette: Tensor  # what it was matched to
    losses: Tensor  # at the start and after each iteration, until any matching begins
    later_losses: Tensor  # the same, to the very end
    stored_loss: float
    own_scores: dict[str, float | None]


def general_fault(setting: Setting, attempt: Attempt) -> str | None:
    original_sd = float(attempt.original.std((1, 2)).max())
    least_sd = FLAT_SD / 255 / (_SLOPE_AT_BLACK if setting.linear else 1)
    if original_sd < least_sd:
        return "the prepared original is flat (next to no contrast); use another picture or a larger size"

    sd, losses = float(attempt.unmatched.std((1, 2)).max()), attempt.losses
    if not (losses.isfinite().all() and math.isfinite(sd)):
        return "the loss or the image is not finite (NaN); the source's statistics are degenerate"
    if sd < _BLANK * original_sd:
        return "the image came out blank"
    if len(losses) > 1 and not losses[-1] < losses[0]:
        return f"the loss never moved from {losses[0]:.3g}; the source's statistics are degenerate"
    if not attempt.later_losses.isfinite().all():
        return "the loss is not finite (NaN) once the histogram is held; try match: none, or recipe: paper"
    if not math.isfinite(attempt.stored_loss):
        return "the loss of the matched image is not finite (NaN)"

    if setting.match == "contrast":
        error = float(contrast_error(attempt.stimulus[None], attempt.palette[None]))
        if error > _CONTRAST_MISSED:
            return (
                f"the original's mean and SD cannot be matched between black and white (off by {255 * error:.1f} of "
                "255); use match: histogram or none"
            )
    return None


def missed_statistics(attempt: Attempt, loss: float, share: float) -> str | None:
    """A reason if `loss` is more than that share of the starting loss."""
    start = float(attempt.losses[0])
    if loss <= share * start:
        return None
    return (
        f"the statistics were not reached (the loss went from {start:.3g} to {loss:.3g}); try another seed or more "
        "iterations"
    )
