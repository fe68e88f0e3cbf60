"""Compares a device with the reference: PyTorch's plain operators on the CPU.

The device may be a GPU, or the CPU with its kernels. Each computes a loss, its gradient and a short descent.
"""

import math
from collections.abc import Hashable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from factory.errors import BadInput, WrongDevice
from factory.synthesis import kernels
from factory.synthesis.api import Context, Model
from factory.synthesis.devices.backend import Backend
from factory.synthesis.engine import build_model
from factory.synthesis.optimize.lbfgs import Descent
from factory.synthesis.optimized import Optimized
from factory.synthesis.settings.base import Setting
from factory.synthesis.settings.devices import KERNELS_SWITCH
from factory.synthesis.settings.parameters import Size
from factory.synthesis.settings.pictures import PICTURE_PARAMETERS
from factory.synthesis.settings.texture import Texture

# Beyond these sides, the reference would take long.
_LARGEST_SIDE = 640
_LARGEST_SIDE_OF_DESCENT = 192
_SIDE_FOR_KERNELS = 64  # A CPU worker compares small frames, so that its first stimulus is not kept waiting.
_DESCENT_ITERATIONS = 12  # With so many, each stage of a recipe goes past the steps that come before a CUDA graph.

# TF32 and half precision stay well below these relative errors, and a wrong kernel is off by about 1.
_LOSS_LIMIT = 0.03
_GRADIENT_LIMIT = 0.2
_DESCENT_LIMIT = 0.3


class Disagreement(NamedTuple):
    """Relative errors. A model that does not descend has that of its images in place of the gradient's."""

    loss: float
    gradient: float
    descent: float  # This is the error in how far a short descent lowers the logarithm of the loss.

    @property
    def is_small(self) -> bool:
        return self.loss <= _LOSS_LIMIT and self.gradient <= _GRADIENT_LIMIT and self.descent <= _DESCENT_LIMIT


def code_path(setting: Setting) -> Hashable:
    """The same for two settings that run the same code, so that a sweep over a number is checked only once."""
    path = {}
    for name, value in setting.named_values().items():
        if isinstance(value, float):
            path[name] = (value == 0, value == 1)  # A share at either end leaves a part of the code out.
        elif name != "iterations":
            path[name] = value
    return setting.model, tuple(path.items())


def compare(
    setting: Setting, frame: Size, context: Context, side: int | None = None, side_of_descent: int | None = None
) -> Disagreement:
    """Frames that are larger than these sides are shrunk."""
    on_device, reference = _small_models(setting, frame, context, side or _LARGEST_SIDE)
    losses, gradients = _losses_and_gradients(on_device)
    with kernels.switched_off():
        expected_losses, expected_gradients = _losses_and_gradients(reference)
    descent_error = 0.0
    if isinstance(setting, Optimized):
        descent_error = _descent_error(setting, frame, context, side_of_descent or _LARGEST_SIDE_OF_DESCENT)
    return Disagreement(
        loss=_relative_error(losses, expected_losses),
        gradient=_relative_error(gradients, expected_gradients),
        descent=descent_error,
    )


def refuse_if_wrong(setting: Setting, frame: Size, context: Context) -> None:
    """Raises `WrongDevice` if the device and the reference disagree."""
    if context.backend.is_cpu:
        errors = compare(setting, frame, context, _SIDE_FOR_KERNELS, _SIDE_FOR_KERNELS)
        way_out = f"set {KERNELS_SWITCH}=off"
    else:
        errors = compare(setting, frame, context)
        way_out = "set device: cpu"
    if not errors.is_small:
        raise WrongDevice(
            f"its {context.device.type} device computes {setting.model} wrongly (the loss is off by {errors.loss:.1%}, "
            f"the gradient by {errors.gradient:.1%} and a short descent by {errors.descent:.1%}); run `factory check` "
            f"there, or {way_out}"
        )


def _relative_error(actual: Tensor, expected: Tensor) -> float:
    if torch.equal(actual, expected):  # Both may be zero.
        return 0.0
    return float((actual - expected).double().norm() / expected.double().norm())


def _small_frame(setting: Setting, frame: Size, largest_side: int) -> Size:
    """The frame itself, unless it is over `largest_side` and the model can take a smaller one."""
    if setting.runs_users_code:  # A lab's module may take only its own size.
        return frame
    shortest, multiple = setting.size_rule()
    side = max(shortest, largest_side // multiple * multiple)
    while side < max(frame):
        try:
            setting.check_size(Size(side, side))
        except BadInput:  # A large fovea, for one, needs a large frame.
            side *= 2
        else:
            return Size(side, side)
    return frame


def _small_models(setting: Setting, frame: Size, context: Context, largest_side: int) -> tuple[Model[Any], Model[Any]]:
    """The model on the device and its reference, with the frame and all that goes with it shrunk."""
    frame = _small_frame(setting, frame, largest_side)
    if isinstance(setting, Texture) and setting.output_size:
        setting = replace(setting, output_size=_small_frame(setting, setting.output_size, largest_side))
    for name in PICTURE_PARAMETERS:
        if name in context.weights:
            picture = functional.interpolate(context.weights[name][None], frame, mode="area")[0]
            context = replace(context, weights={**context.weights, name: picture})
    on_device = build_model(setting, frame, context)
    with kernels.switched_off():
        reference = build_model(setting, frame, replace(context, backend=Backend()))
    return on_device, reference


def _sources_and_noise(model: Model[Any]) -> tuple[Tensor, Tensor]:
    """Two sources with a photograph's falling spectrum, and white noise. Two show whether a batch's members mix."""
    random = np.random.RandomState(0)
    frame = model.frame
    white = random.standard_normal((2, model.setting.channels, *frame))
    frequency = np.hypot(np.fft.fftfreq(frame.height)[:, None], np.fft.rfftfreq(frame.width))
    pink = np.fft.irfft2(np.fft.rfft2(white) / (frequency + 0.02), frame)
    sources = torch.from_numpy(0.5 + 0.4 * np.tanh(pink / pink.std())).float()
    noise = torch.from_numpy(random.standard_normal((2, model.setting.channels, *model.output))).float()
    return sources.to(model.context.device), noise.to(model.context.device)


@torch.no_grad()
def _losses_and_gradients(model: Model[Any]) -> tuple[Tensor, Tensor]:
    """A model that does not descend gives its images in place of gradients."""
    sources, noise = _sources_and_noise(model)
    targets = model.analyze(sources)
    if not isinstance(model.setting, Optimized):
        images = model.synthesize(noise, targets, lambda share: None)
        assert isinstance(images, Tensor)
        return model.loss(images, targets).cpu(), (images - images.mean()).cpu()
    with torch.enable_grad():
        images = (0.5 + 0.1 * noise).requires_grad_()
        losses = model.descent_loss(targets)(images)
        (gradients,) = torch.autograd.grad(losses.sum(), images)
    return losses.detach().cpu(), gradients.cpu()


@torch.no_grad()
def _short_descent(model: Model[Any]) -> Descent:
    sources, noise = _sources_and_noise(model)
    descent = model.synthesize(noise, model.analyze(sources), lambda share: None)
    assert isinstance(descent, Descent)
    return descent


@torch.no_grad()
def _descent_error(setting: Optimized, frame: Size, context: Context, largest_side: int) -> float:
    """Rounding soon sends two descents to different pixels. So the reference judges how far each lowered the loss."""
    brief = replace(setting, iterations=min(setting.iterations, _DESCENT_ITERATIONS))
    on_device, reference = _small_models(brief, frame, context, largest_side)
    try:
        images = _short_descent(on_device).images.cpu()
    except WrongDevice:
        return math.inf
    with kernels.switched_off():
        expected = _short_descent(reference)
        sources, _ = _sources_and_noise(reference)
        targets = reference.analyze(sources)
        log_loss = reference.loss(images, targets).log()
        expected_log_loss = reference.loss(expected.images, targets).log()
    # A descent that has hardly begun is judged as if it had lowered the loss by a factor of e.
    expected_fall = (expected.losses[:, 0].log() - expected_log_loss).clamp_min(1)
    error = float(((log_loss - expected_log_loss).abs() / expected_fall).max())
    return math.inf if math.isnan(error) else error
