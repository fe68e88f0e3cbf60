"""What the models that descend on a loss declare."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, Self

from factory.synthesis.parameters import Size, parameter
from factory.synthesis.setting import Change, Setting

REFINED_CHANGE = Change(2, "by default the descent keeps the histogram", {"recipe": "paper"}, added=("recipe",))
REFINED_DEPARTURE = (
    "With recipe refined and match histogram, the last iterations (up to a third) descend on the histogram-matched "
    "image, so that the stimulus has both the original's histogram and the model's statistics; Wallis et al. match "
    "the histogram once, after the descent."
)


def fewer_iterations(before: int) -> Change:
    return Change(2, "by default it takes fewer iterations", {"iterations": before})


@dataclass(frozen=True, kw_only=True)
class Optimized(Setting):
    iterations: int = parameter(1000, "Accepted L-BFGS steps", between=(1, 100_000))

    def seconds(self, frame: Size) -> float:
        return super().seconds(frame) + 0.01 * self.iterations  # what a step costs however small the image

    def holds_histogram(self) -> bool:
        """Whether the last steps descend on images that have the original's histogram."""
        return self.match == "histogram" and self.iterations > 1


@dataclass(frozen=True, kw_only=True)
class Texture(Optimized):
    kind = "texture"
    plain_iterations: ClassVar[int] = 1000  # the default wherever the refined recipe does not make up for fewer

    recipe: str = parameter(
        "refined",
        "With match: histogram, whether the descent keeps the histogram, or it is matched once at the end",
        choices=("refined", "paper"),
    )

    @classmethod
    def read(cls, given: Mapping[str, object]) -> Self:
        setting = super().read(given)
        if "iterations" in given or (setting.recipe, setting.match) == ("refined", "histogram"):
            return setting
        return replace(setting, iterations=cls.plain_iterations)

    def holds_histogram(self) -> bool:
        return self.recipe == "refined" and super().holds_histogram()
