"""The luminance model: the mean of the pixels in each Gaussian window."""

from dataclasses import replace

import torch
from torch import Tensor

from factory.synthesis.api import Context, Model
from factory.synthesis.devices.backend import OnProgress
from factory.synthesis.geometry.gaussian_windows import GaussianPooling, ring_positions
from factory.synthesis.models.broderick.setting import Luminance
from factory.synthesis.optimize.lbfgs import Descent, Problem
from factory.synthesis.quality.faults import Attempt
from factory.synthesis.settings.gaussian_layout import REACH, GaussianLayout
from factory.synthesis.settings.parameters import Size
from factory.synthesis.targets import Targets, bounds, whole_range

_HISTORY = 5  # It is short, as each entry holds two images, and those may be whole screens.
_FAILED_ERROR = 1 / 255  # the root of the loss
_LEAST_JUDGED_ITERATIONS = 80  # A shorter run is unfinished on purpose.


class LuminanceModel[LuminanceT: Luminance](Model[LuminanceT]):
    def __init__(self, setting: LuminanceT, frame: Size, context: Context) -> None:
        super().__init__(setting, frame, context)
        self.layout = setting.layout(frame)
        self.pooling = GaussianPooling(self.layout, frame, context.device)
        self._fovea = _share_of_original(self.layout).to(context.device)
        self._periphery = 1 - self._fovea

    def statistics(self, images: Tensor) -> dict[str, Tensor]:
        """The means are (batch, wedge, ring)."""
        return {"luminance": self.pooling.with_gaps(self.pooling.means(images))[:, 0]}

    def analyze(self, sources: Tensor) -> Targets:
        return {"luminance": self.pooling.means(sources), "fovea": self._fovea * sources, **whole_range(sources)}

    def loss(self, images: Tensor, targets: Targets) -> Tensor:
        return mean_square(self.pooling.means(images) - targets["luminance"], self.pooling)

    def synthesize(self, noise: Tensor, targets: Targets, progress: OnProgress) -> Descent:
        def with_fovea(images: Tensor) -> Tensor:
            return torch.addcmul(targets["fovea"], images, self._periphery)

        start = self.start_picture(noise)
        if start is None:
            start = torch.special.ndtr(noise)  # This makes it uniform between black and white.
        problem = Problem(
            loss=lambda images: self.loss(with_fovea(images), targets),
            start=start,
            bounds=bounds(targets),
            history=_HISTORY,
        )
        descent = self.context.backend.minimize(problem, self.setting.iterations, progress)
        clipped = descent.clipped & (self._fovea == 0)
        return replace(descent, images=with_fovea(descent.images), clipped=clipped)

    def fault(self, attempt: Attempt) -> str | None:
        error = attempt.stored_loss**0.5
        if self.setting.iterations < _LEAST_JUDGED_ITERATIONS or error <= _FAILED_ERROR:
            return None
        return (
            f"the statistics were not reached (they are off by {255 * error:.1f} gray levels of 255); try more "
            "iterations"
        )


def mean_square(errors: Tensor, pooling: GaussianPooling) -> Tensor:
    """Averages the squares of (batch, map, wedge, ring) errors over the picture's area, and sums them over the maps.

    With these weights the loss curves about equally for every pixel, so the descent needs no preconditioner.
    """
    return (pooling.area_shares * errors.square()).sum((1, 2, 3))


def _share_of_original(layout: GaussianLayout) -> Tensor:
    """It is 1 within the fovea, and falls beyond that as the rings come to cover the picture."""
    spacings = ring_positions(layout, layout.frame)
    # The rings from the first on sum to about a cumulative Gaussian, which is at half height half a spacing out.
    uncovered = torch.special.ndtr(0.5 - spacings)
    uncovered_at_edge = torch.special.ndtr(spacings.new_tensor(0.5))
    share = (uncovered / uncovered_at_edge).clamp_max(1)
    return torch.where(spacings < REACH, share, 0).float()
