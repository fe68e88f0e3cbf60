"""Computes a model's statistics of a stored image.

This runs on the CPU. One pass is cheap, and a GPU's TF32 would keep only three digits.
"""

from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load

from factory.errors import BadInput
from factory.inputs.pictures.files import decode_png
from factory.inputs.study.model_files import FoundFiles, converted
from factory.synthesis import engine, fingerprint
from factory.synthesis.api import Context, Model
from factory.synthesis.devices.backend import Backend
from factory.synthesis.settings.base import BACKGROUND, MAX_SIDE, Setting
from factory.synthesis.settings.parameters import Size

Statistics = dict[str, NDArray[np.float32]]  # each group of statistics, by its name


def load_context(files: FoundFiles) -> Context:
    """Loads a model's weights, if it has any."""
    weights = load(converted(files)) if files else {}
    return Context(Backend(), weights)


class Measurer:
    """Measures the images of one variant.

    `module_fingerprint` is how a lab's own module responded when it made the stimuli, and it must still respond so.
    `background` is the gray, in 0..1, that surrounds a cropped stimulus, where that is not the usual one.
    """

    def __init__(
        self, setting: Setting, context: Context, module_fingerprint: str | None, background: float | None
    ) -> None:
        if module_fingerprint:
            fingerprint.confirm(setting, context, module_fingerprint)
        if background is None:
            background = BACKGROUND / 255
        # Each cache holds an original and a stimulus, which can differ in size.
        self._model_for = lru_cache(maxsize=2)(partial(_build_model, setting, context))
        self._framed = lru_cache(maxsize=2)(partial(_decode_into_frame, setting, background))

    @torch.no_grad()
    def measure(self, png: bytes, original_png: bytes) -> Statistics:
        """Returns an image's statistics. Some models take them in terms of the original, such as of its colors."""
        image = self._framed(png)
        model = self._model_for(Size(*image.shape[2:]))
        groups = model.statistics_beside(image, self._framed(original_png))
        return {name: group[0].numpy() for name, group in groups.items()}


def _build_model(setting: Setting, context: Context, frame: Size) -> Model[Any]:
    setting.check_size(frame)
    return engine.build_model(setting, frame, context)


def _decode_into_frame(setting: Setting, background: float, png: bytes) -> torch.Tensor:
    """Returns (1, channels, height, width) in 0..1. A stimulus that was cropped from its frame is put back in it."""
    image = engine.as_tensor(decode_png(png), torch.device("cpu"))
    size = _frame_size(setting, Size(*image.shape[1:]))
    frame = image.new_full((1, setting.channels, *size), background)
    rows, columns = setting.crop(size)
    frame[..., rows, columns] = image
    return frame


def _frame_size(setting: Setting, stored_size: Size) -> Size:
    """Returns a frame whose crop has the stored size. It need not be `size`, as a texture can have an `output_size`."""
    _, step = setting.size_rule()
    candidates = [setting.size] if setting.size else []
    candidates.append(stored_size)
    candidates += [Size(side, side) for side in range(step, MAX_SIDE + 1, step)]
    for frame in candidates:
        rows, columns = setting.crop(frame)
        if Size(rows.stop - rows.start, columns.stop - columns.start) == stored_size:
            return frame
    raise BadInput(f"no frame of {setting.model} gives a stimulus of {stored_size} px")
