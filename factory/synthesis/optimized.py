"""The setting of every model that makes its images by descending on a loss."""

from dataclasses import dataclass

from factory.synthesis.settings.base import Provenance, Setting
from factory.synthesis.settings.parameters import Size, parameter

_SECONDS_PER_ITERATION = 0.003  # what a step costs however small the image is

_HELD_HISTOGRAM = (
    "In its last iterations (up to a third), the descent held the image to the histogram that the stimulus was to "
    "have, and changed only which pixel got which gray level."
)
_HELD_COLORS = (
    "In its later iterations, the descent added to the loss a sliced Wasserstein distance from the colors that the "
    "stimulus was to have."
)


@dataclass(frozen=True, kw_only=True)
class Optimized(Setting):
    iterations: int = parameter(1000, "Accepted L-BFGS steps", between=(1, 100_000))

    def seconds(self, frame: Size) -> float:
        return super().seconds(frame) + _SECONDS_PER_ITERATION * self.iterations

    def method_sentences(self, provenance: Provenance) -> list[str]:
        sentences = super().method_sentences(provenance)
        if self.holds_histogram():
            sentences.append(_HELD_COLORS if self.color else _HELD_HISTOGRAM)
        return sentences

    def holds_histogram(self) -> bool:
        """Whether the last steps descend on images that have the original's histogram."""
        return self.match == "histogram" and self.iterations > 1
