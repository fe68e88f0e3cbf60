"""One stimulus from an array, with no manifest or store."""

import os
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageOps

from factory.errors import BadInput, Problems, SynthesisFailed
from factory.execution.warm_cache import WarmCache
from factory.inputs.images import WHITE, Picture, decode
from factory.inputs.manifest import MAX_SEED, ModelEntry
from factory.inputs.model_files import converted
from factory.inputs.preparation import check, prepare
from factory.inputs.scan import read_file
from factory.inputs.variants import identify
from factory.machine import keep_some_freed_memory
from factory.synthesis import engine
from factory.synthesis.api import Context
from factory.synthesis.backend import cpu_threads, open_backend
from factory.synthesis.devices import AUTO
from factory.synthesis.registry import declaration, for_modules


@cache
def _warm_cache(device: str) -> WarmCache:
    return WarmCache(open_backend(device))


class Synthesis(NamedTuple):
    image: NDArray[np.float64]  # (height, width), with RGB last in color; on the 16-bit levels of the stored PNG
    scores: dict[str, Any]  # under the catalog's names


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
    if not isinstance(seed, int | np.integer) or not 0 <= seed <= MAX_SEED:
        raise BadInput(f"seed must be a whole number from 0 to {MAX_SEED}, not {seed!r}")
    if not isinstance(model, str | torch.nn.Module):
        raise BadInput(f"model must be a name or a torch.nn.Module, not {type(model).__name__}")
    setting, problems = (declaration(model) if isinstance(model, str) else for_modules()).read(parameters), Problems()
    with problems.collect("image"):
        picture = _picture(image, setting.white)
        check(picture, [setting.preparation()])
        setting.check_size(setting.size or picture.size)
    problems.raise_any()
    variant = identify(ModelEntry(setting, None, ()), Path())
    warm, files, frame = _warm_cache(str(device)), variant.files, setting.size or picture.size
    if setting.runs_users_code:  # what it loads may have changed since the last call
        warm = WarmCache(warm.backend)
    keep_some_freed_memory()
    with cpu_threads(threads):
        if isinstance(model, str):
            built = warm.model(variant.setting, frame, files.converted_name, lambda _: converted(files))
        else:
            built = warm.checked_model(setting, frame, Context(warm.backend, module=model))
        (result,) = engine.make(
            built, [(engine.PreparedSource(prepare(picture, setting.preparation()), picture.digest()), int(seed))]
        )
    if isinstance(result, SynthesisFailed):
        raise result
    return Synthesis((result.pixels.transpose(1, 2, 0) if setting.color else result.pixels[0]) / WHITE, result.measures)
