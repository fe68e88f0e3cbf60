"""A model's statistics of a stored image."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load

from factory.errors import BadInput
from factory.inputs.pictures.files import decode_png
from factory.inputs.study.model_files import FoundFiles, converted
from factory.synthesis import engine
from factory.synthesis.api import Context, Model
from factory.synthesis.devices.backend import Backend
from factory.synthesis.quality import fingerprint
from factory.synthesis.settings.base import BACKGROUND, MAX_SIDE, Setting
from factory.synthesis.settings.parameters import Size

Groups = dict[str, NDArray[np.float32]]


class Measurer:
    """It works on the CPU. One pass is cheap, and a GPU's TF32 would keep only three digits."""

    def __init__(self) -> None:
        self._context = lru_cache(1)(lambda files: Context(Backend(), load(converted(files)) if files else {}))

    def of(
        self, setting: Setting, files: FoundFiles, expected: str | None, background: float | None = None
    ) -> Callable[[bytes, bytes], Groups]:
        """A function of a PNG file and its original's. `expected` is the fingerprint of a lab's module."""
        around_crop = BACKGROUND / 255 if background is None else background
        context = self._context(files)
        if expected:
            fingerprint.confirm(setting, context, expected)

        @lru_cache(2)  # a stimulus can have another size than its original
        def model_for(frame: Size) -> Model[Any]:
            setting.check_size(frame)
            return engine.build_model(setting, frame, context)

        @lru_cache(2)
        def framed(png: bytes) -> torch.Tensor:
            """A stimulus that was cropped out goes back to its place, on the background."""
            image = engine.as_tensor(decode_png(png), context.device)
            size = _frame_around(setting, Size(*image.shape[1:]))
            frame = image.new_full((1, setting.channels, *size), around_crop)
            frame[..., *setting.crop(size)] = image
            return frame

        @torch.no_grad()
        def measure(png: bytes, original: bytes) -> Groups:
            image = framed(png)
            groups = model_for(Size(*image.shape[2:])).statistics_beside(image, framed(original))
            return {name: group[0].numpy() for name, group in groups.items()}

        return measure


def _frame_around(setting: Setting, stored: Size) -> Size:
    """The frame whose crop has the `stored` size. It need not be `size`, as a texture can have an `output_size`."""
    _, step = setting.size_rule()
    for frame in setting.size or stored, stored, *(Size(side, side) for side in range(step, MAX_SIDE + 1, step)):
        if tuple(part.stop - part.start for part in setting.crop(frame)) == stored:
            return frame
    raise BadInput(f"no frame of {setting.model} gives a stimulus of {stored} px")
