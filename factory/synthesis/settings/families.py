"""What several models have in common: an optimizer, a recipe, a network or a pyramid."""

from dataclasses import dataclass
from typing import ClassVar

from factory.errors import BadInput
from factory.synthesis.parameters import MIN_SIDE, Change, Setting, Size, parameter

CONVOLUTIONS_PER_BLOCK = {"vgg19": (2, 2, 4, 4, 1), "vgg16": (2, 2, 3, 3, 1)}  # as far as relu5_1


@dataclass(frozen=True, kw_only=True)
class Optimized(Setting):
    iterations: int = parameter(1000, "Accepted L-BFGS steps", between=(1, 100_000))

    def seconds(self, frame: Size) -> float:
        return super().seconds(frame) + 0.01 * self.iterations  # what a step costs however small the image


@dataclass(frozen=True, kw_only=True)
class Texture(Optimized):
    changes: ClassVar[tuple[Change, ...]] = (
        Change(2, "by default the descent keeps the histogram", {"recipe": "paper"}, added=("recipe",)),
        *Setting.changes,
    )

    recipe: str = parameter(
        "refined",
        "With match: histogram, whether the descent keeps the histogram, or it is matched once at the end",
        choices=("refined", "paper"),
    )


@dataclass(frozen=True, kw_only=True)
class WithNetwork(Setting):
    network: str = parameter("vgg19", "The pretrained network", choices=tuple(CONVOLUTIONS_PER_BLOCK))
    weights: str | None = parameter(None, "A local weights file, in place of the hub's")


@dataclass(frozen=True, kw_only=True)
class Pyramidal(Optimized):
    scales: int = parameter(4, "Scales of the steerable pyramid", between=(1, 7))
    orientations: int = parameter(4, "Orientations of the steerable pyramid", between=(2, 12))
    neighborhood: int = parameter(11, "Width of the autocorrelations, an odd number of pixels", between=(3, 21))

    def check(self) -> None:
        if self.neighborhood % 2 == 0:
            raise BadInput(f"neighborhood must be odd; use {self.neighborhood - 1} or {self.neighborhood + 1}")
        super().check()

    def size_rule(self) -> tuple[int, int]:
        # The coarsest grid must hold the whole neighborhood.
        return max(MIN_SIDE, (self.neighborhood + 1) * 2**self.scales), 2 ** (self.scales + 1)

    def bytes_per_pixel(self) -> int:
        return 500 + 400 * self.orientations

    def seconds_per_megapixel(self) -> float:
        return self.iterations * 0.11 * self.orientations
