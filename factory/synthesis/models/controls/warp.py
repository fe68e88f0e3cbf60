"""Diffeomorphic scrambling (Stojanoski & Cusack 2014): one smooth random displacement, applied many times.

The warp is meant to keep the histogram, so the loss is how far that has moved. Positions run from -1 to 1 across the
frame, as in PyTorch's `grid_sample`.
"""

import torch
from torch import Tensor
from torch.nn import functional

from factory.synthesis.api import Model
from factory.synthesis.devices.backend import OnProgress
from factory.synthesis.matching.palette import evenly_spaced_ranks
from factory.synthesis.matching.sorting import stable_sort
from factory.synthesis.models.controls.setting import Diffeomorphic
from factory.synthesis.targets import Targets

_MOST_CYCLES = 6  # of the displacement, across the frame
_FIELD_SIDE = 513  # the number of samples in one period of the displacement, with both ends
_QUANTILES = 100
_OVERSAMPLING = 2  # along each axis; without it, what the warp compresses would alias


class WarpModel(Model[Diffeomorphic]):
    def statistics(self, images: Tensor) -> dict[str, Tensor]:
        ascending, _ = stable_sort(images.flatten(2))
        ranks = evenly_spaced_ranks(_QUANTILES, ascending.shape[2], images.device)
        return {"quantiles": ascending[..., ranks]}

    def analyze(self, sources: Tensor) -> Targets:
        return self.statistics(sources) | {"sources": sources}

    def loss(self, images: Tensor, targets: Targets) -> Tensor:
        errors = self.statistics(images)["quantiles"] - targets["quantiles"]
        return errors.square().mean((1, 2)).sqrt()

    def synthesize(self, noise: Tensor, targets: Targets, progress: OnProgress) -> Tensor:
        positions = self._warped_positions(noise)
        fine_positions = functional.interpolate(positions.movedim(3, 1), scale_factor=_OVERSAMPLING, mode="bilinear")
        padding = "border" if self.setting.prepare == "object" else "reflection"
        fine_images = functional.grid_sample(
            targets["sources"], fine_positions.movedim(1, 3), "bicubic", padding, align_corners=False
        )
        return functional.avg_pool2d(fine_images, _OVERSAMPLING).clamp(0, 1)

    def _warped_positions(self, noise: Tensor) -> Tensor:
        """For each pixel, the position in the source that it shows, as (batch, height, width, x or y)."""
        step_rms = 2 * self.setting.distortion / 1000 / self.setting.steps  # the frame is 2 wide
        step = step_rms * _displacement_field(noise)
        identity = torch.eye(2, 3, device=noise.device).expand(len(noise), -1, -1)
        positions = functional.affine_grid(identity, list(noise.shape), align_corners=False)
        for _ in range(self.setting.steps):
            wrapped = (positions + 1) % 2 - 1  # the field is periodic
            positions = positions + functional.grid_sample(step, wrapped, align_corners=True).permute(0, 2, 3, 1)
        return positions


def _displacement_field(noise: Tensor) -> Tensor:
    """Smooth (batch, x or y, rows, columns) displacements with an RMS of 1.

    Each is a sum over the pairs of a vertical and a horizontal frequency. A pair gives a product of two cosines, with a
    random amplitude and two random phases. Those come from the first numbers of the noise, whatever its size.
    """
    count = 3 * 2 * _MOST_CYCLES**2
    uniform = torch.special.ndtr(noise.flatten(1)[:, :count])
    # Each of the three is (batch, x or y, vertical frequency, horizontal frequency, 1).
    amplitudes, vertical_phases, horizontal_phases = uniform.view(-1, 3, 2, _MOST_CYCLES, _MOST_CYCLES, 1).unbind(1)

    frequencies = torch.arange(1, _MOST_CYCLES + 1, device=noise.device)
    cycles = frequencies[:, None] * torch.linspace(0, 1, _FIELD_SIDE, device=noise.device)  # (frequency, sample)
    vertical = amplitudes * torch.cos(2 * torch.pi * (cycles[:, None] + vertical_phases))
    horizontal = torch.cos(2 * torch.pi * (cycles + horizontal_phases))
    field = vertical.flatten(2, 3).mT @ horizontal.flatten(2, 3)
    return field / field.square().mean((2, 3), keepdim=True).sqrt()
