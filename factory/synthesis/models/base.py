"""What the engine asks of a model. Images are (batch, height, width) in 0..1."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, TypeVar

import torch
from torch import Tensor

from factory.synthesis.lbfgs import Descent, Progress
from factory.synthesis.parameters import Setting, Size
from factory.synthesis.vgg import Vgg, Weights

Targets = dict[str, Tensor]  # the batch is each tensor's first axis, so several sources' targets can be joined
SettingT = TypeVar("SettingT", bound=Setting)


@dataclass
class Context:
    """What outlives a model: the device, and the weights with the network built from them."""

    device: torch.device
    weights: Weights

    @cached_property
    def network(self) -> Vgg:
        return Vgg(self.weights, self.device)


class Model(ABC, Generic[SettingT]):
    def __init__(self, setting: SettingT, frame: Size, context: Context) -> None:
        self.setting, self.frame, self.context = setting, frame, context

    @abstractmethod
    def analyze(self, sources: Tensor) -> Targets:
        """Everything of the sources that their stimuli may depend on."""

    @abstractmethod
    def loss(self, images: Tensor, targets: Targets) -> Tensor:
        """One value for each image."""

    @abstractmethod
    def synthesize(self, noise: Tensor, targets: Targets, progress: Progress) -> Descent:
        """Make images from white noise of unit variance. It may add to `targets` what `loss` will need."""

    def fault(self, stimulus: Tensor, original: Tensor, losses: Tensor) -> str | None:
        """Why one stored (height, width) stimulus plainly failed as this model. `losses` end before any matching."""
        return None


def pixel_range(sources: Tensor) -> Targets:
    return {"darkest": sources.amin((1, 2)), "lightest": sources.amax((1, 2))}


def bounds(targets: Targets) -> tuple[Tensor, Tensor]:
    return targets["darkest"], targets["lightest"]
