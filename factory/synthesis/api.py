"""What the engine asks of a model. Images are (batch, channels, height, width) in 0..1.

A model has two halves. Its `Setting` holds the parameters and loads without PyTorch; `settings/base.py` tells how to
add a parameter. Its `Model` computes. For each batch, `engine.make` calls:

    targets = model.analyze(sources)                     all that a stimulus may know of its source
    result = model.synthesize(noise, targets, progress)  the images, which the engine then matches
    model.loss(images, targets), model.scores(...)       for the catalog
    model.fault(attempt)                                 whether one stimulus failed

To add a model (docs/architecture.md has a whole example):

1. Make a folder `models/NAME/` with an `__init__.py`, and add NAME to `_FOLDERS` in `registry.py`.
2. In its `setting.py`, subclass `Optimized` if the model descends on a loss, and `Setting` if it does not. Name the
   class of step 3 as its `implementation`, and list the setting in `SETTINGS`.
3. In its `model.py`, subclass `StatisticsModel` and write `statistics`. A model that does not descend subclasses
   `Model`, as `models/controls/phase.py` does. Its `statistics` are then what it is meant to keep, and its `loss` is
   how far they have moved.
4. Describe its parameters and its departures in docs/models.md, and run `python -m tests.golden` to record its
   stimulus. test_models.py and test_device_labels.py, in tests/synthesis/, take up a new model by themselves.

Every model keeps three rules:

- All that is random in a stimulus comes from `noise`.
- The members of a batch do not affect each other, so nothing is summed over the first axis.
- `loss` neither reads a tensor's value (`item`, `if tensor`) nor makes a tensor on the CPU, as either would stall a
  GPU. Constants are built in `__init__`, on `context.device`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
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

_NOISE_ON_START_PICTURE = 0.01  # Its SD. Without it, all seeds would give the very same stimulus.


class Conversion(NamedTuple):
    """The argument of the function that converts a `ModelFile` to tensors."""

    file: ModelFile
    path: Path
    earlier: Weights  # the tensors of the model's files before this one
    photographs: Callable[[bool], Tensor]  # loads a fixed few for calibrating, in color if it is given True


@dataclass
class Context:
    """What outlives a model: the backend, the converted files, and whatever was built from them."""

    backend: Backend
    weights: Weights = field(default_factory=dict)  # the tensors of all of the setting's `files`
    module: torch.nn.Module | None = None  # for `custom`: a module that the caller built, in place of a file of code
    _built: dict[object, Any] = field(default_factory=dict, init=False, repr=False)

    @property
    def device(self) -> torch.device:
        return self.backend.device

    def shared[Shared](self, build: Callable[[Weights, torch.device], Shared]) -> Shared:
        """Returns `build(weights, device)`, which is computed only once for all models that use these weights."""
        if build not in self._built:
            self._built[build] = build(self.weights, self.device)
        return self._built[build]


class Model[SettingT: Setting](ABC):
    """The computing half of a model, built for one setting and one size of source."""

    has_convolutions: ClassVar[bool] = False  # a GPU computes them in TF32, which the catalog records
    takes_half_precision: ClassVar[bool] = False  # whether the descent may use bfloat16, if the user asks for it

    def __init__(self, setting: SettingT, frame: Size, context: Context) -> None:
        self.setting = setting
        self.context = context
        self.frame = frame  # the size of the sources
        self.output = setting.output_frame(frame)  # the size of the noise, and of the images made from it

    @abstractmethod
    def statistics(self, images: Tensor) -> dict[str, Tensor]:
        """What the model measures, in named groups that have the batch as their first axis."""

    def statistics_beside(self, images: Tensor, originals: Tensor) -> dict[str, Tensor]:
        """The statistics of stimuli, as they compare with those of their originals.

        A model overrides this if its way of measuring depends on the source, as its axes of color may.
        """
        return self.statistics(images)

    @abstractmethod
    def analyze(self, sources: Tensor) -> Targets:
        """Everything of the sources that their stimuli may depend on.

        If there are images under the key "palette", the stimuli are matched to those instead of to the originals.
        """

    @abstractmethod
    def loss(self, images: Tensor, targets: Targets) -> Tensor:
        """How far each image is from its targets, as (batch,)."""

    @abstractmethod
    def synthesize(self, noise: Tensor, targets: Targets, progress: OnProgress) -> Descent | Tensor:
        """Makes images from white noise of unit variance. A model that does not descend returns just the images.

        It may add entries to `targets` that its `loss` needs. If it does not descend, and matches the histogram or
        the contrast by itself, it adds the images from before that under "unmatched".
        """

    def descent_loss(self, targets: Targets) -> Loss:
        """`loss` as a function of the images alone, in the precision in which it is minimized."""

        def loss(images: Tensor) -> Tensor:
            if not self.takes_half_precision:
                return self.loss(images, targets)
            with self.context.backend.half_precision():
                return self.loss(images, targets)

        return loss

    def start_picture(self, noise: Tensor) -> Tensor | None:
        """For each member, the picture of `start_from` with a little of its noise, or None if none was given."""
        if "start_from" not in self.context.weights:
            return None
        return self.context.weights["start_from"].to(noise) + _NOISE_ON_START_PICTURE * noise

    def scores(self, images: Tensor, targets: Targets) -> list[dict[str, float | None]]:
        """For each stored image, the columns of the catalog that only this model fills."""
        return [{} for _ in range(len(images))]

    def fault(self, attempt: Attempt) -> str | None:
        """Why a stimulus plainly failed as this model, or None. `quality/faults.py` has the reasons of all models."""
        return None


class StatisticsModel[OptimizedT: Optimized](Model[OptimizedT]):
    """A model that needs only `statistics`. It descends from gray noise on their mean squared error."""

    def statistics_vector(self, images: Tensor) -> Tensor:
        """All groups of statistics side by side, as (batch, statistics)."""
        groups = self.statistics(images).values()
        return torch.cat([group.reshape(len(images), -1) for group in groups], 1)

    def analyze(self, sources: Tensor) -> Targets:
        targets = {"statistics": self.statistics_vector(sources)}
        if self.setting.holds_histogram():
            return targets | recipes.histogram_targets(self.setting, sources)
        return targets | whole_range(sources)

    def loss(self, images: Tensor, targets: Targets) -> Tensor:
        errors = self.statistics_vector(images) - targets["statistics"]
        return errors.square().mean(1)

    def synthesize(self, noise: Tensor, targets: Targets, progress: OnProgress) -> Descent:
        problem = recipes.from_gray_noise(self.descent_loss(targets), noise, targets)
        picture = self.start_picture(noise)
        if picture is not None:
            problem = replace(problem, start=picture)
        return recipes.descend(self.context.backend, problem, self.setting.iterations, noise, targets, progress)
