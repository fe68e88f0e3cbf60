"""What the metamers of a whole scene share: a fixation point, and a fovea in which the original is kept."""

import math
from dataclasses import dataclass
from itertools import product

from factory.errors import BadInput
from factory.synthesis.settings.base import MAX_SIDE, Setting, redefault
from factory.synthesis.settings.parameters import Size, parameter
from factory.synthesis.settings.pictures import WithStartPicture
from factory.synthesis.settings.texform import AroundFixation

_SMALLEST_FOVEA = 2  # a radius in pixels
_LARGEST_FOVEA = 0.5  # a share of the way from fixation to the farthest corner
_MOST_COPIED = 0.25  # a share of the scene; with more, its metamers have an MS-SSIM of about 0.9 or above
_SAMPLES_PER_SIDE = 50  # the grid of points on which that share is estimated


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

    def copied_radius(self) -> float:
        """The eccentricity in pixels within which windows have fewer pixels than statistics."""
        raise NotImplementedError

    def remarks(self, frame: Size) -> list[str]:
        copied = self._copied_share(frame)
        if copied <= _MOST_COPIED:
            return []
        needed = self._smallest_size_without_copying(frame)
        way_out = f"needs size {needed} or more" if needed else "needs more pixels than are allowed; raise it"
        return [
            f"in {copied:.0%} of a {frame} frame, a window has fewer pixels than statistics, so the scene itself comes "
            f"back. A scale of {self.scale:g} {way_out}."
        ]

    def _smallest_size_without_copying(self, frame: Size) -> Size | None:
        """Enlarges the frame, in its own proportions, until little enough of the scene comes back."""
        _, step = self.size_rule()
        for longer_side in range(max(frame), MAX_SIDE + 1, step):
            size = Size(*(step * math.ceil(side * longer_side / max(frame) / step) for side in frame))
            if self._copied_share(size) <= _MOST_COPIED:
                return size
        return None

    def _copied_share(self, frame: Size) -> float:
        """The share of the frame in which windows have fewer pixels than statistics."""
        radius = self.copied_radius()
        positions = [(index + 0.5) / _SAMPLES_PER_SIDE for index in range(_SAMPLES_PER_SIDE)]
        ys = [(position - self.fixation_y) * frame.height for position in positions]
        xs = [(position - self.fixation_x) * frame.width for position in positions]
        inside = [point for point in product(ys, xs) if math.hypot(*point) < radius]
        return len(inside) / _SAMPLES_PER_SIDE**2
