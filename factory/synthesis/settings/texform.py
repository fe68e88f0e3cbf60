"""What the texform models declare: log-polar windows, and an object on gray."""

import math
from dataclasses import dataclass

from factory.errors import BadInput
from factory.synthesis.settings.base import Setting
from factory.synthesis.settings.objects import OfObject
from factory.synthesis.settings.parameters import parameter

MAX_WINDOWS = 5000


@dataclass(frozen=True, kw_only=True)
class Windowed(Setting):
    scale: float = parameter(0.5, "A window's radial width over its eccentricity", between=(0.05, 2))
    aspect: float = parameter(1.0, "A window's radial over its tangential width", between=(0.25, 8))
    fixation_x: float = parameter(
        945.5 / 640, "In image widths from the left edge; 0.5 is the middle", between=(-9, 10)
    )
    fixation_y: float = parameter(319.5 / 640, "In image heights from the top edge", between=(-9, 10))

    @property
    def fixation(self) -> tuple[float, float]:
        return self.fixation_y, self.fixation_x

    def check(self) -> None:
        wedges = 2 * math.pi * self.aspect / self.scale
        if wedges < 2.5:
            raise BadInput(f"scale {self.scale:g} with aspect {self.aspect:g} gives under 3 wedges; raise aspect")
        if wedges * 4.5 / self.scale > MAX_WINDOWS:
            raise BadInput(
                f"scale {self.scale:g} with aspect {self.aspect:g} gives over {MAX_WINDOWS} windows around fixation; "
                "raise scale or lower aspect"
            )
        super().check()


@dataclass(frozen=True, kw_only=True)
class Texform(OfObject, Windowed):
    kind = "texform"
