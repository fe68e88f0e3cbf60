"""Training pictures: photographs and patterns, layered behind random outlines, often on a flat background."""

import math
import random
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from factory.synthesis.settings.base import BACKGROUND


class Pictures:
    def __init__(self, photographs: Sequence[Tensor], side: int) -> None:
        self._side = side
        self._levels = [
            [functional.interpolate(photo[None, None], scale_factor=2.0**-level, mode="bicubic", antialias=True)
             for level in range(3)]
            for photo in photographs
        ]  # fmt: skip
        self._y, self._x = torch.meshgrid([torch.arange(side) - side / 2] * 2, indexing="ij")

    def draw(self) -> Tensor:
        on_gray = random.random() < 0.45
        picture = torch.full_like(self._x, BACKGROUND / 255) if on_gray else self._surface()
        outline = self._outline() if on_gray else 1
        scene = self._surface() if on_gray else picture
        for _ in range(random.choice([0, 0, 1, 2, 3, 6])):
            scene = torch.lerp(scene, self._surface(), self._outline())
        return torch.lerp(picture, scene, outline)

    def _surface(self) -> Tensor:
        kind = random.random()
        if kind < 0.08:
            return torch.full_like(self._x, random.random())
        if kind < 0.25:
            return (random.random() + random.uniform(0, 0.25) * self._field(random.choice([2, 3, 5, 9]))).clamp(0, 1)
        patch = self._pattern() if kind < 0.33 else self._photograph()
        gain = random.choice([-1, 1, 1, 1]) * math.exp(random.uniform(-1, 0.45))
        level = patch.mean() if random.random() < 0.5 else random.uniform(0.1, 0.9)
        return (level + gain * (patch - patch.mean())).clamp(0, 1)

    def _photograph(self) -> Tensor:
        photo = random.choice(random.choice(self._levels))
        zoom = math.exp(random.uniform(-0.1, 1.0))
        turn = random.uniform(0, 2 * math.pi) if random.random() < 0.6 else random.randrange(4) * math.pi / 2
        x = self._along(turn) * random.choice([-2, 2]) / zoom / photo.shape[3] + random.uniform(-0.7, 0.7)
        y = self._along(turn + math.pi / 2) * 2 / zoom / photo.shape[2] + random.uniform(-0.7, 0.7)
        return functional.grid_sample(photo, torch.stack([x, y], -1)[None], "bicubic", "reflection", False)[0, 0]

    def _pattern(self) -> Tensor:
        """Stripes, dots, grids or a line drawing: common on made things, and rare in the photographs."""
        if random.random() < 0.35:
            lines = [self._depth(random.choice([2, 3, 4, 6])).abs() for _ in range(random.randint(1, 4))]
            return (0.5 + torch.stack(lines).amin(0) - random.uniform(0.4, 2)).clamp(0.1, 0.9)
        period = math.exp(random.uniform(1.6, 3.6))
        turn = random.uniform(0, math.pi) if random.random() < 0.5 else 0
        bend = random.uniform(0, 0.2) * period * self._field(3)
        first, second = (
            torch.sin(2 * math.pi * ((self._along(angle) + bend) / period + random.random()))
            for angle in (turn, turn + math.pi / 2)
        )
        wave = random.choice([first, second, (first + second) / 2, torch.maximum(first, second)])
        return 0.1 + 0.8 * torch.sigmoid((wave - random.uniform(-0.3, 0.7)) * random.uniform(0.3, 1) * period)

    def _along(self, turn: float) -> Tensor:
        return math.cos(turn) * self._x + math.sin(turn) * self._y

    def _field(self, knots: int) -> Tensor:
        return functional.interpolate(torch.randn(1, 1, knots, knots), self._side, mode="bicubic")[0, 0]

    def _depth(self, knots: int) -> Tensor:
        """How many pixels inside a random blob each place lies."""
        field = self._field(knots) + random.uniform(-0.6, 0.6)
        return field / torch.hypot(*torch.gradient(field)).clamp_min(1e-4)

    def _outline(self) -> Tensor:
        """Opacity: a blob, a thin curve or a polygon."""
        kind = random.random()
        if kind < 0.35:
            sides = [self._along(random.uniform(0, 7)) + random.uniform(-10, 45) for _ in range(random.randint(1, 4))]
            depth = torch.stack(sides).amin(0)
        else:
            depth = self._depth(random.choice([2, 3, 3, 4, 6]))
        if random.random() < 0.15:
            depth = random.uniform(0.5, 5) - depth.abs()
        return (0.5 + depth / math.exp(random.uniform(0, 1.3))).clamp(0, 1)
