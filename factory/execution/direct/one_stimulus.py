"""One stimulus from an array, with no manifest or store."""

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageOps

from factory.errors import BadInput, Problems, SynthesisFailed
from factory.execution.worker.warm_cache import WarmCache
from factory.inputs.manifest.image_list import read_file
from factory.inputs.manifest.reading import MAX_SEED, ModelEntry
from factory.inputs.pictures import srgb
from factory.inputs.pictures.files import WHITE, Picture, Samples, decode
from factory.inputs.pictures.preparation import check, prepare
from factory.inputs.pictures.sheets import sheet_png
from factory.inputs.study.model_files import converted
from factory.inputs.study.variants import Variant, identify
from factory.machine import keep_some_freed_memory
from factory.notebook import notebook_progress
from factory.synthesis import engine
from factory.synthesis.api import Context
from factory.synthesis.devices.backend import OnProgress, cpu_threads, open_backend
from factory.synthesis.devices.kinds import AUTO
from factory.synthesis.registry import declaration, for_modules
from factory.synthesis.settings.base import Setting


@cache
def _warm_cache(device: str) -> WarmCache:
    return WarmCache(open_backend(device))


class _ImageAndScores(NamedTuple):
    image: NDArray[np.float64]  # (height, width), with RGB last in color; on the 16-bit levels of the stored PNG
    scores: dict[str, Any]  # under the catalog's names


class Synthesis(_ImageAndScores):
    """It unpacks as `image, scores`. A notebook shows it beside its original."""

    original: NDArray[np.float64]  # as it was prepared for the model
    variant: str
    is_linear: bool  # whether both hold light

    def for_screen(self, image: NDArray[np.float64]) -> NDArray[np.float64]:
        """Its image or its original, in sRGB."""
        return srgb.from_light(image) if self.is_linear else image

    def _repr_png_(self) -> bytes:
        return sheet_png([[("original", self.for_screen(self.original)), (self.variant, self.for_screen(self.image))]])

    def __repr__(self) -> str:
        return f"<{self.variant}: image of shape {self.image.shape}, loss {self.scores['loss_after_matching']:.3g}>"


def _as_image(samples: Samples) -> NDArray[np.float64]:
    return (samples[0] if len(samples) == 1 else samples.transpose(1, 2, 0)) / WHITE


def _picture(image: Any, white: float | None) -> Picture:
    if isinstance(image, str | os.PathLike):
        return decode(read_file(os.fspath(image), Path.cwd()), white)
    if isinstance(image, Image.Image):  # its array would hold a palette's indices, and lack its EXIF tag
        upright, profile = ImageOps.exif_transpose(image), image.info.get("icc_profile")
        is_deep = upright.mode.startswith(("I", "F"))
        return Picture.from_array(np.asarray(upright if is_deep else upright.convert("RGBA")), white, profile)
    if isinstance(image, torch.Tensor):
        image = image.detach().cpu()
        image = image.double() if image.is_floating_point() else image
    array = np.asarray(image)
    array = array[0] if array.ndim == 4 and len(array) == 1 else array
    # A side is never as short as four pixels, so the channels can be told wherever they stand.
    is_channels_first = array.ndim == 3 and array.shape[0] <= 4 < array.shape[2]
    return Picture.from_array(np.moveaxis(array, 0, -1) if is_channels_first else array, white)


def synthesize(
    image: ArrayLike | str | os.PathLike[str],
    model: str | torch.nn.Module,
    seed: int = 0,
    *,
    device: str = AUTO,
    threads: int = 1,
    **parameters: object,
) -> Synthesis:
    """`image` is a file as a manifest names it, a Pillow image, or an array or tensor of uint8, uint16, or floats
    in 0..1. `model` is a name, or a module of which to make a metamer. `parameters` are the model's.

    With one thread, as a run uses by default, the result is that run's stimulus for the same pixels and seed.
    """
    if not isinstance(model, str | torch.nn.Module):
        raise BadInput(f"model must be a name or a torch.nn.Module, not {type(model).__name__}")
    setting = (declaration(model) if isinstance(model, str) else for_modules()).read(parameters)
    with notebook_progress() as show, cpu_threads(threads):
        show(0, "preparing")
        picture, variant = read_picture(image, [setting]), identify(ModelEntry(setting, None, ()), Path())
        module = None if isinstance(model, str) else model
        return make_one(picture, variant, checked_seed(seed), device, lambda share: show(share, variant.name), module)


def checked_seed(seed: object) -> int:
    if not isinstance(seed, int | np.integer) or not 0 <= seed <= MAX_SEED:
        raise BadInput(f"seed must be a whole number from 0 to {MAX_SEED}, not {seed!r}")
    return int(seed)


def read_picture(image: Any, settings: Sequence[Setting]) -> Picture:
    """Checked for these settings, which agree on `white`."""
    problems = Problems()
    with problems.collect("image"):
        picture = _picture(image, settings[0].white)
        check(picture, {setting.preparation() for setting in settings})
        for setting in settings:
            setting.check_size(setting.size or picture.size)
    problems.raise_any()
    return picture


def make_one(
    picture: Picture,
    variant: Variant,
    seed: int,
    device: str,
    progress: OnProgress,
    module: torch.nn.Module | None = None,
) -> Synthesis:
    setting, files, warm = variant.setting, variant.files, _warm_cache(str(device))
    frame = setting.size or picture.size
    if setting.runs_users_code:  # what it loads may have changed since the last call
        warm = WarmCache(warm.backend)
    keep_some_freed_memory()
    if module is None:
        built = warm.model(setting, frame, files.converted_name, lambda _: converted(files))
    else:
        built = warm.checked_model(setting, frame, Context(warm.backend, module=module))
    source = engine.PreparedSource(prepare(picture, setting.preparation()), picture.digest())
    (result,) = engine.make(built, [(source, seed)], progress)
    if isinstance(result, SynthesisFailed):
        raise result
    made = Synthesis(_as_image(result.pixels), result.measures)
    made.original = _as_image(result.original)
    made.variant = variant.name
    made.is_linear = setting.linear
    return made
