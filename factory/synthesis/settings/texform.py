"""The parameters of models that pool within log-polar windows, such as the texforms."""

import math
from dataclasses import dataclass

from factory.errors import BadInput
from factory.synthesis.settings.base import Setting
from factory.synthesis.settings.objects import OfObject
from factory.synthesis.settings.parameters import parameter

_MAX_WINDOWS = 10_000
_LOG_ECCENTRICITY_SPAN = 4.5  # roughly, from the innermost ring of windows to the outermost

# Fast-FS fixates outside the image, at this pixel of a frame of 640.
_FIXATION_X = 945.5 / 640
_FIXATION_Y = 319.5 / 640


@dataclass(frozen=True, kw_only=True)
class AroundFixation(Setting):
    """The windows lie in rings and wedges around fixation, and grow with their eccentricity."""

    scale: float = parameter(0.5, "A window's radial width over its eccentricity", between=(0.05, 2))
    fixation_x: float = parameter(
        _FIXATION_X, "In image widths from the left edge; 0.5 is the middle", between=(-9, 10)
    )
    fixation_y: float = parameter(_FIXATION_Y, "In image heights from the top edge", between=(-9, 10))

    @property
    def fixation(self) -> tuple[float, float]:
        """The point of fixation as (y, x), in shares of the frame's height and width."""
        return self.fixation_y, self.fixation_x


@dataclass(frozen=True, kw_only=True)
class Windowed(AroundFixation):
    """The windows of Freeman & Simoncelli (2011), each of which has a map of weights of its own."""

    aspect: float = parameter(1.0, "A window's radial over its tangential width", between=(0.25, 8))

    def check(self) -> None:
        wedges = 2 * math.pi * self.aspect / self.scale
        rings = _LOG_ECCENTRICITY_SPAN / self.scale
        if wedges < 2.5:  # the number is rounded
            raise BadInput(f"scale {self.scale:g} with aspect {self.aspect:g} gives under 3 wedges; raise aspect")
        if wedges * rings > _MAX_WINDOWS:
            raise BadInput(
                f"scale {self.scale:g} with aspect {self.aspect:g} gives over {_MAX_WINDOWS} windows around fixation; "
                "raise scale or lower aspect"
            )
        super().check()


@dataclass(frozen=True, kw_only=True)
class Texform(OfObject, Windowed):
    """An object on gray, synthesized within windows."""

    kind = "texform"
