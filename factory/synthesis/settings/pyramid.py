"""What the models with a steerable pyramid declare."""

from dataclasses import dataclass

from factory.errors import BadInput
from factory.synthesis.optimized import Optimized
from factory.synthesis.settings.base import MIN_SIDE
from factory.synthesis.settings.parameters import parameter

GROUPS = "marginals", "autocorrelations", "magnitudes", "phase"  # the original software's four switches


@dataclass(frozen=True, kw_only=True)
class Pyramidal(Optimized):
    scales: int = parameter(4, "Scales of the steerable pyramid", between=(1, 7))
    orientations: int = parameter(4, "Orientations of the steerable pyramid", between=(2, 12))
    neighborhood: int = parameter(11, "Width of the autocorrelations, an odd number of pixels", between=(3, 21))

    def check(self) -> None:
        if self.neighborhood % 2 == 0:
            raise BadInput(f"neighborhood must be odd; use {self.neighborhood - 1} or {self.neighborhood + 1}")
        super().check()

    def matches(self, group: str) -> bool:
        """Whether one of the `GROUPS` of statistics counts."""
        return True

    def size_rule(self) -> tuple[int, int]:
        # The coarsest grid must hold the whole neighborhood.
        return max(MIN_SIDE, (self.neighborhood + 1) * 2**self.scales), 2 ** (self.scales + 1)

    def bytes_per_pixel(self) -> int:
        return self.channels * (500 + 400 * self.orientations)

    def seconds_per_megapixel(self) -> float:
        return self.iterations * 0.08 * self.orientations * self.channels**1.2
