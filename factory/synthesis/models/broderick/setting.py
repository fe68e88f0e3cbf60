"""Metamers of a whole screen, for a model of the retina or of V1."""

import math
from dataclasses import dataclass
from typing import ClassVar

from factory.errors import BadInput
from factory.synthesis.optimized import Optimized
from factory.synthesis.papers import BRODERICK, FREEMAN
from factory.synthesis.settings.base import MIN_SIDE, Provenance, redefault
from factory.synthesis.settings.gaussian_layout import GaussianLayout, ring_spacing
from factory.synthesis.settings.parameters import Size, parameter
from factory.synthesis.settings.scene import Scene

_MAX_WINDOWS = 6_000_000  # The published screen has 3 million at the smallest published scale.
_DEPARTURES = (
    "The statistics are matched by L-BFGS, with the pixels held between black and white, instead of by Adam with a "
    "penalty on their range.",
    "A window's error counts in proportion to its area, instead of equally.",
    "A window's value is its weighted mean, also where it is smaller than a pixel or reaches beyond the picture; one "
    "whose weights sum to under a tenth of a sample is left out.",
)


@dataclass(frozen=True, kw_only=True)
class Luminance(Scene, Optimized):
    model = "luminance-metamer"
    summary = "Foveated metamer of a whole screen: the mean luminance in Gaussian windows"
    implementation = f"{__package__}.luminance:LuminanceModel"
    papers = (BRODERICK, FREEMAN)
    departures: ClassVar[tuple[str, ...]] = _DEPARTURES

    scale: float = parameter(0.058, "A window's radial width at half height over its eccentricity", between=(0.01, 2))
    iterations: int = redefault(Optimized, "iterations", 80)

    def layout(self, frame: Size) -> GaussianLayout:
        return GaussianLayout(frame, self.scale, self.fixation, self.fovea(), self.farthest_corner(frame))

    def check(self) -> None:
        if self.color:
            raise BadInput(f"{self.model} is a model of gray pictures; set color: false, or use fs-metamer")
        super().check()

    def check_size(self, size: Size) -> None:
        super().check_size(size)
        windows = self.layout(size).window_count
        if windows > _MAX_WINDOWS:
            raise BadInput(
                f"scale {self.scale:g} gives {windows:,} windows, and the limit is {_MAX_WINDOWS:,}; raise scale or "
                "fovea_degrees, or move fixation closer to the picture"
            )

    def statistics_per_window(self) -> float:
        return 1

    def copied_radius(self) -> float:
        # At the eccentricity r, each window has an area of (spacing * r) ** 2 / 2 to itself.
        return math.sqrt(2 * self.statistics_per_window()) / ring_spacing(self.scale)

    def aim(self) -> str:
        return "It matches the mean luminance within Gaussian windows that grow with eccentricity"

    def method_sentences(self, provenance: Provenance) -> list[str]:
        sentences = super().method_sentences(provenance)
        if not self.start_from:
            sentences.append("The starting noise was white, and uniform between black and white.")
        sentences.append(
            "The scaling is a window's width at half height, and the windows were twice as long as they were wide. The "
            "original was kept exactly within the fovea, and faded out over the innermost rings of windows."
        )
        return sentences

    def bytes_per_pixel(self) -> int:
        return 250

    def bytes_per_window(self) -> int:
        return 250

    def memory(self, frame: Size) -> int:
        return super().memory(frame) + self.bytes_per_window() * self.layout(frame).window_count

    def seconds_per_megapixel(self) -> float:
        return 0.15 * self.iterations


@dataclass(frozen=True, kw_only=True)
class Energy(Luminance):
    model = "energy-metamer"
    summary = "Foveated metamer of a whole screen: luminance and oriented energy in Gaussian windows"
    implementation = f"{__package__}.energy:EnergyModel"
    departures = (
        *_DEPARTURES,
        "The square roots of the pooled energies are matched, in the image's own units, instead of z-scores from a set "
        "of textures.",
        "On each coarser scale, the windows lie where they do in the picture, instead of around the middle of its "
        "grid.",
    )

    scale: float = redefault(Luminance, "scale", 0.27)
    iterations: int = redefault(Optimized, "iterations", 300)
    scales: int = parameter(6, "Scales of the steerable pyramid", between=(1, 9))
    orientations: int = parameter(4, "Orientations of the steerable pyramid", between=(2, 12))

    def statistics_per_window(self) -> float:
        # The coarser scales have too few samples to fill their windows, so they add only a third.
        return 1 + self.orientations * 4 / 3

    def size_rule(self) -> tuple[int, int]:
        # The coarsest bands need a grid of four samples a side.
        return max(MIN_SIDE, 2 ** (self.scales + 1)), 2

    def aim(self) -> str:
        return (
            "It matches the mean luminance, and the mean energy in each band of a complex steerable pyramid, within "
            "Gaussian windows that grow with eccentricity"
        )

    def bytes_per_pixel(self) -> int:
        return 300 + 110 * self.orientations

    def bytes_per_window(self) -> int:
        return 250 + self.orientations * (120 + 30 * self.scales)

    def seconds_per_megapixel(self) -> float:
        return (0.15 + 0.08 * self.orientations) * self.iterations


SETTINGS = (Luminance, Energy)
