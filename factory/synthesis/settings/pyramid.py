"""The parameters of models with a steerable pyramid."""

from dataclasses import dataclass

from factory.errors import BadInput
from factory.synthesis.optimized import Optimized
from factory.synthesis.settings.base import MIN_SIDE
from factory.synthesis.settings.parameters import parameter

# The groups of statistics that the original software can switch off.
GROUPS = ("marginals", "autocorrelations", "magnitudes", "phase")


@dataclass(frozen=True, kw_only=True)
class Pyramidal(Optimized):
    scales: int = parameter(4, "Scales of the steerable pyramid", between=(1, 7))
    orientations: int = parameter(4, "Orientations of the steerable pyramid", between=(2, 12))
    neighborhood: int = parameter(11, "Width of the autocorrelations, an odd number of pixels", between=(3, 21))

    def check(self) -> None:
        if self.neighborhood % 2 == 0:
            raise BadInput(f"neighborhood must be odd; use {self.neighborhood - 1} or {self.neighborhood + 1}")
        super().check()

    def keeps_group(self, group: str) -> bool:
        """Whether this one of the `GROUPS` of statistics is part of the loss."""
        return True

    def size_rule(self) -> tuple[int, int]:
        # Each scale halves the grid. The coarsest one must hold the whole neighborhood, and have even sides.
        shortest = (self.neighborhood + 1) * 2**self.scales
        step = 2 ** (self.scales + 1)
        return max(MIN_SIDE, shortest), step

    def bytes_per_pixel(self) -> int:
        return self.channels * (500 + 400 * self.orientations)

    def seconds_per_megapixel(self) -> float:
        return self.iterations * 0.08 * self.orientations * self.channels**1.2
