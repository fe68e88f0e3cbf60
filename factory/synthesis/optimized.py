"""What the models that descend on a loss declare."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from factory.synthesis.parameters import Size, parameter
from factory.synthesis.setting import Setting

COLOR_DEPARTURE = (
    "In color, the later iterations added a sliced Wasserstein distance from the original's colors to the loss."
)


@dataclass(frozen=True, kw_only=True)
class Optimized(Setting):
    iterations: int = parameter(1000, "Accepted L-BFGS steps", between=(1, 100_000))

    def seconds(self, frame: Size) -> float:
        return super().seconds(frame) + 0.003 * self.iterations  # what a step costs however small the image

    @classmethod
    def option_sentences(cls, values: Mapping[str, Any]) -> list[str]:
        is_held = values.get("color") and values["match"] == "histogram" and values.get("recipe") != "paper"
        is_held = is_held and not ("mix_with" in values and values.get("mix") not in (0, 1))
        return [COLOR_DEPARTURE] if is_held else []

    def holds_histogram(self) -> bool:
        """Whether the last steps descend on images that have the original's histogram."""
        return self.match == "histogram" and self.iterations > 1
