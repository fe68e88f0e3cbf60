"""What the engine asks of a model. Images are (batch, channels, height, width) in 0..1."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor

from factory.synthesis.devices.backend import Backend, OnProgress
from factory.synthesis.optimize import recipes
from factory.synthesis.optimize.lbfgs import Descent, Loss
from factory.synthesis.optimized import Optimized
from factory.synthesis.quality.faults import Attempt
from factory.synthesis.settings.base import ModelFile, Setting
from factory.synthesis.settings.parameters import Size
from factory.synthesis.targets import Targets, whole_range

Weights = Mapping[str, Tensor]


class Conversion(NamedTuple):
    """What the converter of a `ModelFile` is given."""

    file: ModelFile
    path: Path
    earlier: Weights  # from the model's files before this one
    photographs: Callable[[bool], Tensor]  # always the same few, in color or not, for calibrating


@dataclass
class Context:
    """What outlives a model: the backend, the converted files, and whatever was built from them."""

    backend: Backend
    weights: Weights = field(default_factory=dict)
    module: torch.nn.Module | None = None  # the caller's own, in place of a file of code
    _built: dict[object, Any] = field(default_factory=dict, init=False, repr=False)

    @property
    def device(self) -> torch.device:
        return self.backend.device

    def shared[Shared](self, build: Callable[[Weights, torch.device], Shared]) -> Shared:
        """Built once, for all models that use these weights."""
        if build not in self._built:
            self._built[build] = build(self.weights, self.device)
        return self._built[build]


class Model[SettingT: Setting](ABC):
    has_convolutions: ClassVar[bool] = False  # which a GPU computes in TF32
    takes_half_precision: ClassVar[bool] = False

    def __init__(self, setting: SettingT, frame: Size, context: Context) -> None:
        self.setting, self.frame, self.context = setting, frame, context
        self.output = setting.output_frame(frame)

    @abstractmethod
    def statistics(self, images: Tensor) -> dict[str, Tensor]:
        """What the model measures, in named groups that have the batch as their first axis."""

    def statistics_beside(self, images: Tensor, originals: Tensor) -> dict[str, Tensor]:
        """The same, for a model whose way of measuring depends on the source."""
        return self.statistics(images)

    @abstractmethod
    def analyze(self, sources: Tensor) -> Targets:
        """Everything of the sources that their stimuli may depend on.

        An image under "palette" takes the original's place as what the stimulus is matched to.
        """

    @abstractmethod
    def loss(self, images: Tensor, targets: Targets) -> Tensor:
        """One value for each image."""

    @abstractmethod
    def synthesize(self, noise: Tensor, targets: Targets, progress: OnProgress) -> Descent | Tensor:
        """From white noise of unit variance: a descent, or just the images.

        It may add to `targets` for `loss`. If images are matched on the way, it adds them as they were before that,
        under "unmatched".
        """

    def descent_loss(self, targets: Targets) -> Loss:
        """`loss`, in the precision in which it is minimized."""

        def loss(images: Tensor) -> Tensor:
            with self.context.backend.half_precision() if self.takes_half_precision else nullcontext():
                return self.loss(images, targets)

        return loss

    def scores(self, images: Tensor, targets: Targets) -> list[dict[str, float | None]]:
        """For each stored image, the columns of the catalog that only this model fills."""
        return [{} for _ in range(len(images))]

    def fault(self, attempt: Attempt) -> str | None:
        """Why one stimulus plainly failed as this model."""
        return None


class StatisticsModel[OptimizedT: Optimized](Model[OptimizedT]):
    """Needs only `statistics`. It descends from gray noise on their mean squared error."""

    def _vector(self, images: Tensor) -> Tensor:
        return torch.cat([group.reshape(len(images), -1) for group in self.statistics(images).values()], 1)

    def analyze(self, sources: Tensor) -> Targets:
        levels = recipes.gray_levels(self.setting, sources) if self.setting.holds_histogram() else whole_range(sources)
        return {"statistics": self._vector(sources)} | levels

    def loss(self, images: Tensor, targets: Targets) -> Tensor:
        return (self._vector(images) - targets["statistics"]).square().mean(1)

    def synthesize(self, noise: Tensor, targets: Targets, progress: OnProgress) -> Descent:
        problem = recipes.from_gray_noise(self.descent_loss(targets), noise, targets)
        return recipes.descend(self.context.backend, problem, self.setting.iterations, noise, targets, progress)
