"""Diffeomorphic scrambling. Its loss is how far the histogram has moved, which the warp is meant to keep."""

import torch
from torch import Tensor
from torch.nn import functional

from factory.synthesis.api import Model
from factory.synthesis.devices.backend import OnProgress
from factory.synthesis.matching.sorting import ordered
from factory.synthesis.models.controls.setting import Diffeomorphic
from factory.synthesis.targets import Targets

_CYCLES = 6  # across the frame, at most
_FIELD_SIDE = 513  # samples of one period, with both ends
_QUANTILES = 100


def _field(noise: Tensor) -> Tensor:
    """(batch, x or y, height, width) displacements with an RMS of 1, from the first few numbers of the noise."""
    uniform = torch.special.ndtr(noise.flatten(1)[:, : 6 * _CYCLES**2]).view(-1, 3, 2, _CYCLES, _CYCLES, 1)
    sizes, down_phases, across_phases = uniform.unbind(1)
    cycles = torch.arange(1, _CYCLES + 1, device=noise.device)[:, None]
    turns = cycles * torch.linspace(0, 1, _FIELD_SIDE, device=noise.device)
    down = sizes * torch.cos(2 * torch.pi * (turns[:, None] + down_phases))
    across = torch.cos(2 * torch.pi * (turns + across_phases))
    field = down.flatten(2, 3).mT @ across.flatten(2, 3)
    return field / field.square().mean((2, 3), keepdim=True).sqrt()


class WarpModel(Model[Diffeomorphic]):
    def statistics(self, images: Tensor) -> dict[str, Tensor]:
        ascending, _ = ordered(images.flatten(2))
        middles = (2 * torch.arange(_QUANTILES, device=images.device) + 1) * ascending.shape[2] // (2 * _QUANTILES)
        return {"quantiles": ascending[..., middles]}

    def analyze(self, sources: Tensor) -> Targets:
        return self.statistics(sources) | {"sources": sources}

    def loss(self, images: Tensor, targets: Targets) -> Tensor:
        return (self.statistics(images)["quantiles"] - targets["quantiles"]).square().mean((1, 2)).sqrt()

    def synthesize(self, noise: Tensor, targets: Targets, progress: OnProgress) -> Tensor:
        # Places run from -1 to 1 across the frame, as PyTorch samples them.
        step = 2 * self.setting.distortion / 1000 / self.setting.steps * _field(noise)
        identity = torch.eye(2, 3, device=noise.device).expand(len(noise), -1, -1)
        places = functional.affine_grid(identity, list(noise.shape), align_corners=False)
        for _ in range(self.setting.steps):
            wrapped = (places + 1) % 2 - 1
            places = places + functional.grid_sample(step, wrapped, align_corners=True).permute(0, 2, 3, 1)
        outside = "border" if self.setting.prepare == "object" else "reflection"
        # Four samples for each pixel, or what the warp compresses would alias.
        places = functional.interpolate(places.movedim(3, 1), scale_factor=2, mode="bilinear").movedim(1, 3)
        doubled = functional.grid_sample(targets["sources"], places, "bicubic", outside, align_corners=False)
        return functional.avg_pool2d(doubled, 2).clamp(0, 1)
