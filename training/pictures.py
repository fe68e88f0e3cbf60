"""Draws training pictures: photographs and patterns, layered behind random outlines, often on a flat background.

A picture is (side, side) in 0..1. A signed distance tells how many pixels inside a shape each position lies, and is
negative outside it.
"""

import math
import random
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from factory.synthesis.models.neurofovea.decoder import GRAY


class Pictures:
    """It draws from the global generators of `random` and PyTorch, which the training seeds."""

    def __init__(self, photographs: Sequence[Tensor], side: int) -> None:
        self._side = side
        self._pyramids = [_pyramid(photograph) for photograph in photographs]
        offsets = torch.arange(side) - side / 2
        self._y, self._x = torch.meshgrid(offsets, offsets, indexing="ij")  # in pixels from the middle

    def draw(self) -> Tensor:
        is_object_on_gray = random.random() < 0.45
        if not is_object_on_gray:
            return self._scene()
        outline = self._opacity()
        return torch.lerp(self._uniform(GRAY), self._scene(), outline)

    def _scene(self) -> Tensor:
        """A surface, with up to six more in front of it."""
        scene = self._surface()
        for _ in range(random.choice([0, 0, 1, 2, 3, 6])):
            scene = torch.lerp(scene, self._surface(), self._opacity())
        return scene

    def _surface(self) -> Tensor:
        """A flat gray, a smooth shading, a pattern or a piece of a photograph."""
        kind = random.random()
        if kind < 0.08:
            return self._uniform(random.random())
        if kind < 0.25:
            level = random.random()
            shading = random.uniform(0, 0.25) * self._smooth_noise(random.choice([2, 3, 5, 9]))
            return (level + shading).clamp(0, 1)

        patch = self._pattern() if kind < 0.33 else self._photograph()
        polarity = random.choice([-1, 1, 1, 1])
        gain = polarity * _log_uniform(-1, 0.45)
        level = patch.mean() if random.random() < 0.5 else random.uniform(0.1, 0.9)
        return (level + gain * (patch - patch.mean())).clamp(0, 1)

    def _photograph(self) -> Tensor:
        """A piece of a photograph that is magnified, rotated and perhaps mirrored."""
        pyramid = random.choice(self._pyramids)
        photograph = random.choice(pyramid)
        height, width = photograph.shape[2:]
        zoom = _log_uniform(-0.1, 1.0)
        is_oblique = random.random() < 0.6
        angle = random.uniform(0, 2 * math.pi) if is_oblique else random.randrange(4) * math.pi / 2
        mirroring = random.choice([-1, 1])
        # Positions run from -1 to 1 across the photograph.
        x = self._along(angle) * 2 * mirroring / zoom / width + random.uniform(-0.7, 0.7)
        y = self._along(angle + math.pi / 2) * 2 / zoom / height + random.uniform(-0.7, 0.7)
        positions = torch.stack([x, y], -1)[None]
        return functional.grid_sample(photograph, positions, "bicubic", "reflection", align_corners=False)[0, 0]

    def _pattern(self) -> Tensor:
        """Patterns are common on things that people make, and rare in the photographs."""
        return self._line_drawing() if random.random() < 0.35 else self._periodic_pattern()

    def _line_drawing(self) -> Tensor:
        """Dark lines along the edges of a few blobs."""
        distances = [self._blob(random.choice([2, 3, 4, 6])).abs() for _ in range(random.randint(1, 4))]
        distance_to_line = torch.stack(distances).amin(0)
        half_width = random.uniform(0.4, 2)
        return (0.5 + distance_to_line - half_width).clamp(0.1, 0.9)

    def _periodic_pattern(self) -> Tensor:
        """Stripes, dots or a grid, slightly bent."""
        period = _log_uniform(1.6, 3.6)
        angle = random.uniform(0, math.pi) if random.random() < 0.5 else 0
        bend = random.uniform(0, 0.2) * period * self._smooth_noise(3)

        def grating(direction: float) -> Tensor:
            phase = random.random()
            return torch.sin(2 * math.pi * ((self._along(direction) + bend) / period + phase))

        stripes = grating(angle)
        cross_stripes = grating(angle + math.pi / 2)
        dots = (stripes + cross_stripes) / 2
        grid = torch.maximum(stripes, cross_stripes)
        wave = random.choice([stripes, cross_stripes, dots, grid])
        threshold = random.uniform(-0.3, 0.7)
        sharpness = random.uniform(0.3, 1)
        return 0.1 + 0.8 * torch.sigmoid((wave - threshold) * sharpness * period)

    def _opacity(self) -> Tensor:
        """A polygon or a blob, or a thin curve along the edge of one. It is 1 inside and 0 outside."""
        distance = self._polygon() if random.random() < 0.35 else self._blob(random.choice([2, 3, 3, 4, 6]))
        if random.random() < 0.15:
            half_width = random.uniform(0.5, 5)
            distance = half_width - distance.abs()
        edge_width = _log_uniform(0, 1.3)
        return (0.5 + distance / edge_width).clamp(0, 1)

    def _polygon(self) -> Tensor:
        """The signed distance of the overlap of up to four half planes."""
        half_planes = []
        for _ in range(random.randint(1, 4)):
            angle = random.uniform(0, 7)
            half_planes.append(self._along(angle) + random.uniform(-10, 45))
        return torch.stack(half_planes).amin(0)

    def _blob(self, knots: int) -> Tensor:
        """The signed distance of a random smooth shape."""
        height = self._smooth_noise(knots) + random.uniform(-0.6, 0.6)
        slope = torch.hypot(*torch.gradient(height))
        return height / slope.clamp_min(1e-4)

    def _smooth_noise(self, knots: int) -> Tensor:
        """Gaussian noise at that many knots along each side, interpolated between them."""
        return functional.interpolate(torch.randn(1, 1, knots, knots), self._side, mode="bicubic")[0, 0]

    def _along(self, angle: float) -> Tensor:
        """Each position's distance from the middle in the direction of that angle, in pixels."""
        return math.cos(angle) * self._x + math.sin(angle) * self._y

    def _uniform(self, level: float) -> Tensor:
        return torch.full_like(self._x, level)


def _pyramid(photograph: Tensor) -> list[Tensor]:
    """A (height, width) photograph as a batch of one, at its full size, at half and at a quarter."""
    return [
        functional.interpolate(photograph[None, None], scale_factor=factor, mode="bicubic", antialias=True)
        for factor in (1.0, 0.5, 0.25)
    ]


def _log_uniform(lowest_exponent: float, highest_exponent: float) -> float:
    return math.exp(random.uniform(lowest_exponent, highest_exponent))
