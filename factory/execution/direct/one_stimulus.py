"""`factory.synthesize`: one stimulus from one image, with no manifest or output."""

from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from factory.errors import BadInput, SynthesisFailed
from factory.execution.direct.arguments import ImageArgument, checked_seed, read_picture
from factory.execution.worker.warm_cache import WarmCache
from factory.inputs.manifest.sweeps import ModelEntry
from factory.inputs.pictures import srgb
from factory.inputs.pictures.pixels import WHITE, Picture, Samples
from factory.inputs.pictures.preparation import prepare
from factory.inputs.pictures.sheets import sheet_png
from factory.inputs.study.model_files import converted
from factory.inputs.study.variants import Variant, identify
from factory.machine import keep_some_freed_memory
from factory.notebook import notebook_progress
from factory.synthesis import engine
from factory.synthesis.api import Context, Model
from factory.synthesis.devices.backend import OnProgress, cpu_threads, open_backend
from factory.synthesis.registry import custom_setting_class, setting_class
from factory.synthesis.settings.devices import AUTO
from factory.synthesis.settings.parameters import Size


class _ImageAndScores(NamedTuple):
    image: NDArray[np.float64]  # (height, width) or (height, width, 3) in 0..1, on the 16-bit levels of a stored PNG
    scores: dict[str, Any]  # under the catalog's names


class Synthesis(_ImageAndScores):
    """A stimulus, which unpacks as `image, scores`. A notebook shows it beside its original."""

    # These are attributes and not fields of the tuple, so that it unpacks into two.
    original: NDArray[np.float64]  # as it was prepared for the model
    variant: str
    is_linear: bool  # whether the image and the original hold light, and not sRGB values

    def for_screen(self, image: NDArray[np.float64]) -> NDArray[np.float64]:
        """Returns this result's `image` or `original` as sRGB values."""
        return srgb.from_light(image) if self.is_linear else image

    def _repr_png_(self) -> bytes:
        original = ("original", self.for_screen(self.original))
        stimulus = (self.variant, self.for_screen(self.image))
        return sheet_png([[original, stimulus]])

    def __repr__(self) -> str:
        return f"<{self.variant}: image of shape {self.image.shape}, loss {self.scores['loss_after_matching']:.3g}>"


def synthesize(
    image: ImageArgument,
    model: str | torch.nn.Module,
    seed: int = 0,
    *,
    device: str = AUTO,
    threads: int = 1,
    **parameters: object,
) -> Synthesis:
    """Makes one stimulus. With one thread, it is the one that a run would make of the same pixels and seed.

    `image` is a file as a manifest names it, a Pillow image, or an array or tensor of uint8, uint16, or floats in 0..1.
    `model` is a model's name, or a module of which to make a metamer. `parameters` are the model's.
    """
    if isinstance(model, str):
        module = None
        setting = setting_class(model).read(parameters)
    elif isinstance(model, torch.nn.Module):
        module = model
        setting = custom_setting_class().read(parameters)
    else:
        raise BadInput(f"model must be a name or a torch.nn.Module, not {type(model).__name__}")

    with notebook_progress() as show, cpu_threads(threads):
        show(0, "preparing")
        picture = read_picture(image, [setting])
        variant = identify(ModelEntry(setting, name=None, swept=()), folder=Path())
        return make_one(picture, variant, checked_seed(seed), device, lambda share: show(share, variant.name), module)


def make_one(
    picture: Picture,
    variant: Variant,
    seed: int,
    device: str,
    on_progress: OnProgress,
    module: torch.nn.Module | None = None,
) -> Synthesis:
    """Makes a stimulus of arguments that have been checked, or raises `SynthesisFailed`."""
    setting = variant.setting
    keep_some_freed_memory()
    model = _model_for(variant, setting.size or picture.size, device, module)
    source = engine.PreparedSource(prepare(picture, setting.preparation()), picture.digest())
    (stimulus,) = engine.make(model, [(source, seed)], on_progress)
    if isinstance(stimulus, SynthesisFailed):
        raise stimulus
    result = Synthesis(_as_image(stimulus.pixels), stimulus.measures)
    result.original = _as_image(stimulus.original)
    result.variant = variant.name
    result.is_linear = setting.linear
    return result


def _model_for(variant: Variant, frame: Size, device: str, module: torch.nn.Module | None) -> Model[Any]:
    models = _warm_cache(str(device))
    if variant.setting.runs_users_code:
        models = WarmCache(models.backend)  # What a lab's code loads may have changed since the last call.
    if module is not None:
        return models.build_model(variant.setting, frame, Context(models.backend, module=module))
    return models.model(variant.setting, frame, variant.files.converted_name, lambda name: converted(variant.files))


@cache
def _warm_cache(device: str) -> WarmCache:
    """It lasts from one call to the next, so that a loop over seeds builds its model only once."""
    return WarmCache(open_backend(device))


def _as_image(samples: Samples) -> NDArray[np.float64]:
    """Turns (channels, height, width) of 16 bits into floats in 0..1, in the shape that Matplotlib shows."""
    if len(samples) == 1:
        return samples[0] / WHITE
    return samples.transpose(1, 2, 0) / WHITE
