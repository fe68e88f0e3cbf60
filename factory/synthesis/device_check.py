"""Whether a device computes what PyTorch's plain operators do on the CPU."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from factory.errors import WrongDevice
from factory.synthesis import kernels
from factory.synthesis.api import Context, Model
from factory.synthesis.backend import Backend
from factory.synthesis.engine import build_model
from factory.synthesis.optimized import Optimized
from factory.synthesis.parameters import Size
from factory.synthesis.setting import Setting

_LARGEST_SIDE = 640  # beyond it, the CPU's part would take long
_LOSS_LIMIT, _GRADIENT_LIMIT = 0.03, 0.2  # TF32 and half precision stay well below; a wrong kernel is off by about 1


class Disagreement(NamedTuple):
    """Relative errors. A model that does not descend has that of its images in place of the gradient's."""

    loss: float
    gradient: float

    @property
    def is_small(self) -> bool:
        return self.loss <= _LOSS_LIMIT and self.gradient <= _GRADIENT_LIMIT


def _probes(channels: int, frame: Size) -> tuple[Tensor, Tensor]:
    """Two sources with a photograph's falling spectrum, and white noise. Two show whether a batch's members mix."""
    white = np.random.RandomState(0).standard_normal((2, 2, channels, *frame))
    frequency = np.hypot(np.fft.fftfreq(frame.height)[:, None], np.fft.rfftfreq(frame.width))
    pink = np.fft.irfft2(np.fft.rfft2(white[0]) / (frequency + 0.02), frame)
    return torch.from_numpy(0.5 + 0.4 * np.tanh(pink / pink.std())).float(), torch.from_numpy(white[1]).float()


@torch.no_grad()
def _answers(model: Model[Any]) -> tuple[Tensor, Tensor]:
    sources = _probes(model.setting.channels, model.frame)[0].to(model.context.device)
    noise = _probes(model.setting.channels, model.output)[1].to(model.context.device)
    targets = model.analyze(sources)
    if not isinstance(model.setting, Optimized):
        images = model.synthesize(noise, targets, lambda share: None)
        assert isinstance(images, Tensor)
        return model.loss(images, targets).cpu(), (images - images.mean()).cpu()
    with torch.enable_grad():
        images = (0.5 + 0.1 * noise).requires_grad_()
        losses = model.descent_loss(targets)(images)
        return losses.detach().cpu(), torch.autograd.grad(losses.sum(), images)[0].cpu()


def compare(setting: Setting, frame: Size, context: Context) -> Disagreement:
    if max(frame) > _LARGEST_SIDE and not setting.runs_users_code:  # a lab's module may take only its own size
        shortest, step = setting.size_rule()
        frame = Size(*[max(shortest, _LARGEST_SIDE // step * step)] * 2)
    found = _answers(build_model(setting, frame, context))
    with kernels.switched_off():
        expected = _answers(build_model(setting, frame, replace(context, backend=Backend())))
    pairs = zip(found, expected, strict=True)
    return Disagreement(*(float((one - other).double().norm() / other.double().norm()) for one, other in pairs))


def refuse_if_wrong(setting: Setting, frame: Size, context: Context) -> None:
    if not (found := compare(setting, frame, context)).is_small:
        raise WrongDevice(
            f"its {context.device.type} device computes {setting.model} wrongly (the loss is off by {found.loss:.1%} "
            f"and the gradient by {found.gradient:.1%}); run `factory check` there, or set device: cpu"
        )
