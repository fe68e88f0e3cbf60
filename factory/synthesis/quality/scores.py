"""The catalog's scores of a stimulus, most of which tell how like its original it is. All are taken on luminance."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from factory.synthesis.quality.cross_correlation import CROP_SIDES, CropMatcher, crop_corners
from factory.synthesis.quality.ms_ssim import ms_ssim
from factory.synthesis.settings.base import LUMINANCE

Scores = dict[str, float | None]  # by the catalog's column; a score that is not defined is None

_CROP_COLUMNS = [f"xcorr_{side}" for side in CROP_SIDES] + [f"self_xcorr_{side}" for side in CROP_SIDES]


class Scorer:
    """Scores stimuli against some originals, and holds what all stimuli of those originals share."""

    def __init__(self, originals: Tensor) -> None:
        self._originals = _luminance(originals)
        self._matcher = CropMatcher(self._originals)
        self._baselines = {side: self._matcher.self_match(side) for side in self._matcher.sides}

    def __call__(
        self, stimuli: Tensor, original_index: Tensor, randoms: Sequence[np.random.RandomState]
    ) -> list[Scores]:
        """For each stimulus, `original_index` has the index of its original, and `randoms` what draws its crops."""
        images = _luminance(stimuli)
        columns = {
            "mean_luminance": images.mean((1, 2)).tolist(),
            "rms_contrast": images.std((1, 2), correction=0).tolist(),
        }
        shape = images.shape[1:]
        for side in self._matcher.sides:
            if side > min(shape):  # a stimulus can be smaller than its original
                continue
            corners = original_index.new_tensor([crop_corners(shape, side, random) for random in randoms])
            columns[f"xcorr_{side}"] = self._matcher.mean_match(images, original_index, side, corners).tolist()
            columns[f"self_xcorr_{side}"] = self._baselines[side][original_index].tolist()

        rows = []
        for index, similarity in enumerate(ms_ssim(images, self._originals[original_index])):
            row: Scores = {"ms_ssim": similarity, **dict.fromkeys(_CROP_COLUMNS)}
            for name, values in columns.items():
                if not math.isnan(values[index]):
                    row[name] = values[index]
            rows.append(row)
        return rows


def _luminance(images: Tensor) -> Tensor:
    """Turns (batch, channels, height, width) into (batch, height, width)."""
    if images.shape[1] == 1:
        return images[:, 0]
    return torch.einsum("c,bcyx->byx", images.new_tensor(LUMINANCE), images)
