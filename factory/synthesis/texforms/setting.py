"""What the texform models declare: log-polar windows, and an object on gray."""

import math
from dataclasses import dataclass

from factory.errors import BadInput
from factory.synthesis.parameters import Size, parameter, read_level
from factory.synthesis.setting import Preparation, Setting, redefault

MAX_WINDOWS = 5000
CUT_OUT_DEPARTURE = "The object is cut out automatically, made gray by luminance, and resized by cubic interpolation."


@dataclass(frozen=True, kw_only=True)
class Texform(Setting):
    kind = "texform"

    size: Size | None = redefault(Setting, "size", Size(640, 640))
    prepare: str = redefault(Setting, "prepare", "object")
    match: str = redefault(Setting, "match", "none")
    scale: float = parameter(0.5, "A window's radial width over its eccentricity", between=(0.05, 2))
    aspect: float = parameter(1.0, "A window's radial over its tangential width", between=(0.25, 8))
    fixation_x: float = parameter(
        945.5 / 640, "In image widths from the left edge; 0.5 is the middle", between=(-9, 10)
    )
    fixation_y: float = parameter(319.5 / 640, "In image heights from the top edge", between=(-9, 10))
    object_size: float = parameter(0.8, "The object's extent as a share of the frame", between=(0.05, 1))
    object_mean: float | None = parameter(None, "The object's gray level, or keep", read=read_level, between=(0, 255))
    object_sd: float | None = parameter(
        None, "SD of the object's gray levels, or keep", read=read_level, between=(1, 128)
    )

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
        for name in "object_size", "object_mean", "object_sd":
            if self.prepare != "object" and getattr(self, name) != self.parameters()[name].default:
                raise BadInput(f"{name} has no effect with prepare: {self.prepare}; remove it, or set prepare: object")
        super().check()

    def preparation(self) -> Preparation:
        if self.prepare != "object":
            return super().preparation()
        return Preparation(self.prepare, self.size, self.object_size, self.object_mean, self.object_sd)
