"""What the metamers of a whole scene share: a fixation point, and a fovea in which the original is kept."""

import math
from dataclasses import dataclass

from factory.errors import BadInput
from factory.synthesis.settings.base import Setting, redefault
from factory.synthesis.settings.parameters import Size, parameter
from factory.synthesis.settings.pictures import WithStartPicture
from factory.synthesis.settings.texform import AroundFixation

_SMALLEST_FOVEA = 2  # a radius in pixels
_LARGEST_FOVEA = 0.5  # a share of the way from fixation to the farthest corner


@dataclass(frozen=True, kw_only=True)
class Scene(WithStartPicture, AroundFixation):
    kind = "metamer"

    size: Size | None = redefault(Setting, "size", Size(512, 512))
    match: str = redefault(Setting, "match", "none")
    fixation_x: float = redefault(AroundFixation, "fixation_x", 0.5)
    fixation_y: float = redefault(AroundFixation, "fixation_y", 0.5)
    pixels_per_degree: float = parameter(20.0, "Of the display, as the observer sees it", between=(1, 1000))
    fovea_degrees: float = parameter(0.5, "The radius within which the original is kept", between=(0.01, 90))

    def fovea(self) -> float:
        """The radius in pixels within which the original is kept."""
        return self.fovea_degrees * self.pixels_per_degree

    def farthest_corner(self, frame: Size) -> float:
        """Its distance from fixation in pixels."""
        farthest_y = frame.height * max(self.fixation_y, 1 - self.fixation_y)
        farthest_x = frame.width * max(self.fixation_x, 1 - self.fixation_x)
        return math.hypot(farthest_y, farthest_x)

    def check(self) -> None:
        if self.match != "none":
            raise BadInput(f"match: {self.match} would change the fovea, which must stay the original; set match: none")
        if self.fovea() < _SMALLEST_FOVEA:
            raise BadInput(
                f"the fovea's radius is under {_SMALLEST_FOVEA} px; raise fovea_degrees or pixels_per_degree"
            )
        super().check()

    def check_size(self, size: Size) -> None:
        if self.fovea() > _LARGEST_FOVEA * self.farthest_corner(size):
            raise BadInput(
                f"a fovea with a radius of {self.fovea():g} px leaves next to nothing of size {size} to synthesize; "
                "raise size, or lower fovea_degrees or pixels_per_degree"
            )
        super().check_size(size)
