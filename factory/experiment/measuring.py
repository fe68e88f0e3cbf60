"""A model's statistics of a stored image."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file

from factory.errors import BadInput
from factory.inputs.images import decode_png
from factory.inputs.model_files import FoundFiles, converted_file
from factory.synthesis import engine, fingerprint
from factory.synthesis.api import Context, Model
from factory.synthesis.backend import Backend
from factory.synthesis.parameters import Size
from factory.synthesis.setting import BACKGROUND, MAX_SIDE, Setting

Groups = dict[str, NDArray[np.float32]]


class Measurer:
    """It works on the CPU. One pass is cheap, and a GPU's TF32 would keep only three digits."""

    def __init__(self) -> None:
        self._context = lru_cache(1)(
            lambda files: Context(Backend(), load_file(converted_file(files)) if files else {})
        )

    def of(self, setting: Setting, files: FoundFiles, expected: str | None) -> Callable[[bytes], Groups]:
        """A function of a PNG file. `expected` is the fingerprint of a lab's module."""
        context = self._context(files)
        if expected:
            fingerprint.confirm(setting, context, expected)

        @lru_cache(1)
        def model_for(stored: Size) -> Model[Any]:
            return engine.build_model(setting, setting.size or _frame_around(setting, stored), context)

        @torch.no_grad()
        def measure(png: bytes) -> Groups:
            image = engine.as_tensor(decode_png(png), context.device)
            model = model_for(Size(*image.shape[1:]))
            # A stimulus that was cropped out goes back to its place, on the background.
            frame = image.new_full((1, len(image), *model.frame), BACKGROUND / 255)
            frame[..., *setting.crop(model.frame)] = image
            return {name: group[0].numpy() for name, group in model.statistics(frame).items()}

        return measure


def _frame_around(setting: Setting, stored: Size) -> Size:
    """Where each source kept its own size: the frame whose crop is `stored`."""
    _, step = setting.size_rule()
    for frame in stored, *(Size(side, side) for side in range(step, MAX_SIDE + 1, step)):
        if tuple(part.stop - part.start for part in setting.crop(frame)) == stored:
            return frame
    raise BadInput(f"no frame of {setting.model} gives a stimulus of {stored} px")
