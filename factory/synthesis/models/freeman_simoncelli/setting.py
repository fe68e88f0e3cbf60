"""Long's texforms, their fast form, and the metamers that both come from."""

import math
from dataclasses import dataclass
from typing import ClassVar

from factory.errors import BadInput
from factory.synthesis.papers import DEZA, FREEMAN, LONG
from factory.synthesis.settings.base import Change, Preparation, Provenance, redefault
from factory.synthesis.settings.changes import CLEANER_SOURCES, stricter_checks
from factory.synthesis.settings.objects import CUT_OUT_DEPARTURE
from factory.synthesis.settings.parameters import Size, parameter
from factory.synthesis.settings.pyramid import Pyramidal
from factory.synthesis.settings.scene import Scene
from factory.synthesis.settings.texform import Texform, Windowed

# The layout of Long's texforms, in pixels of its frame. A frame of another size has the same proportions.
_LONG_FRAME = 640
_LONG_OBJECT_SIZE = 180
_LONG_ECCENTRICITY = 220
_LONG_CROP_SIDE = 193
_LONG_CROP_TOP = 223
_LONG_CROP_LEFT = {"right": 443, "left": 3}  # by the parameter `side`

_PERIODIC = Change(2, "stripes, checks and dots keep their pattern")
_SHAPED_START = "The starting noise has each window's mean and band variances, instead of being white."
_POOLED_DEPARTURES = (
    "The pooled statistics are matched by L-BFGS on one loss, from coarse to fine, instead of by alternating "
    "projections.",
    _SHAPED_START,
)
_TEXFORM_DEPARTURES = (
    *_POOLED_DEPARTURES,
    "The descent is stopped before it converges, as a close match would make the object recognizable.",
    "Kurtosis is not matched; the original software never imposes any above 3.",
    "Windows count in proportion to their area.",
    CUT_OUT_DEPARTURE,
)
_CALM_BACKGROUND = (
    "The starting noise and the steps are weighted towards the middle of the frame, by a soft box that depends only on "
    "the object size that was set. This keeps stray texture out of the background."
)


@dataclass(frozen=True, kw_only=True)
class Pooled(Windowed, Pyramidal):
    """What the three models share: the statistics of a steerable pyramid, pooled within log-polar windows."""

    # The shares of the iterations that are spent at a quarter of the frame's size, and at half of it.
    coarse_shares: ClassVar[tuple[float, float]]

    neighborhood: int = redefault(Pyramidal, "neighborhood", 7)

    def fovea(self) -> float | None:
        """The radius in pixels within which the original is kept. None leaves it as in the original software."""
        return None

    def aim(self) -> str:
        return "It matches the statistics of a complex steerable pyramid within windows that grow with eccentricity"

    def method_sentences(self, provenance: Provenance) -> list[str]:
        if self.color:
            limits = (
                "The pixels were kept within the original's range along six directions of hue, and those too dark or "
                "too light were drawn towards its mean color."
            )
        else:
            limits = "The descent kept the pixels within the range of the whole prepared frame."
        return [*super().method_sentences(provenance), limits]

    def holds_histogram(self) -> bool:
        return False

    def has_small_windows(self) -> bool:
        """Whether the model matches the many small windows that lie around fixation."""
        return all(0 <= share <= 1 for share in self.fixation)

    def memory(self, frame: Size) -> int:
        """Windows overlap, and each has working arrays of its own however small it is. The factors are measured."""
        overlap = 1.8 if self.has_small_windows() else 1.2
        bytes_for_windows = 12e6 if self.has_small_windows() else 3e6
        window_density = self.aspect / self.scale**2
        size_of_statistics = self.channels * self.orientations / 4 * (self.neighborhood / 7) ** 2
        return int(overlap * super().memory(frame) + bytes_for_windows * window_density * size_of_statistics)

    def seconds_per_megapixel(self) -> float:
        at_quarter_size, at_half_size = self.coarse_shares
        share_of_full_cost = 1 - 0.9 * at_quarter_size - 0.7 * at_half_size  # coarse steps are that much cheaper
        return 1.5 * share_of_full_cost * super().seconds_per_megapixel()


@dataclass(frozen=True, kw_only=True)
class FastFs(Texform, Pooled):
    model = "fast-fs-texform"
    summary = "Fast-FS texform: pooled pyramid statistics, with fixation outside the image"
    implementation = f"{__package__}.model:MetamerModel"
    revision = 3
    papers = FREEMAN, LONG, DEZA
    changes: ClassVar[tuple[Change, ...]] = (
        Change(2, "the background stays calm, and more of the steps are coarse"),
        _PERIODIC,
        CLEANER_SOURCES,
        stricter_checks(3),
    )
    departures: ClassVar[tuple[str, ...]] = *_TEXFORM_DEPARTURES, _CALM_BACKGROUND
    coarse_shares = 0.7, 0.19  # coarse scales are slow to settle, and fine steps make an object recognizable

    iterations: int = parameter(140, "Accepted L-BFGS steps; many more bring the object back", between=(3, 100_000))

    def departure_conditions(self) -> dict[str, bool]:
        return super().departure_conditions() | {_CALM_BACKGROUND: self.prepare == "object"}


@dataclass(frozen=True, kw_only=True)
class Fs(FastFs):
    model = "fs-texform"
    summary = "Long's texform: an object in the periphery of a foveated metamer, cropped out"
    changes = _PERIODIC, CLEANER_SOURCES, stricter_checks(3)
    departures = (*_TEXFORM_DEPARTURES, "Only the windows that touch the crop, and their neighbors, are matched.")
    revision = 3  # It does not follow that of the fast model.
    coarse_shares = 0.42, 0.33

    iterations: int = redefault(FastFs, "iterations", 60)  # so small an object comes back sooner
    fixation_x: float = redefault(Texform, "fixation_x", 0.5)
    fixation_y: float = redefault(Texform, "fixation_y", 0.5)
    object_size: float = parameter(
        _LONG_OBJECT_SIZE / _LONG_FRAME, "The object's extent as a share of the frame", between=(0.05, 0.3)
    )
    object_mean: float | None = redefault(Texform, "object_mean", 130.0)
    object_sd: float | None = redefault(Texform, "object_sd", 20.0)
    side: str = parameter("right", "Which copy of the object is cropped", choices=("right", "left"))

    def check_size(self, size: Size) -> None:
        if size.height != size.width:
            raise BadInput(f"{self.model} needs a square frame, not {size}; give `size` as one number")
        super().check_size(size)

    def preparation(self) -> Preparation:
        preparation = super().preparation()
        if self.prepare != "object":
            return preparation
        return preparation._replace(eccentricity=_LONG_ECCENTRICITY / _LONG_FRAME)

    def has_small_windows(self) -> bool:
        return False  # the small windows do not touch the crop

    def method_sentences(self, provenance: Provenance) -> list[str]:
        if self.size:
            rows, _ = self.crop(self.size)
            side = f"{rows.stop - rows.start} px"
        else:
            side = "30 % of the frame"
        crop = f"The stimulus and its original were then cropped to a square of {side} on the {self.side} of the frame."
        return [*super().method_sentences(provenance), crop]

    def crop(self, frame: Size) -> tuple[slice, slice]:
        top = round(_LONG_CROP_TOP * frame.width / _LONG_FRAME)
        left = round(_LONG_CROP_LEFT[self.side] * frame.width / _LONG_FRAME)
        side = round(_LONG_CROP_SIDE * frame.width / _LONG_FRAME)
        return slice(top, top + side), slice(left, left + side)


@dataclass(frozen=True, kw_only=True)
class FsMetamer(Scene, Pooled):
    model = "fs-metamer"
    summary = "Foveated metamer of a whole scene: pooled pyramid statistics, matched tightly"
    implementation = f"{__package__}.model:SceneModel"
    revision = 2
    changes = (stricter_checks(2),)
    papers = (FREEMAN,)
    departures = (
        *_POOLED_DEPARTURES,
        "Kurtosis is matched too, which the original software never imposes above 3.",
        "The original is kept within the fovea's radius, and blends into the innermost ring of windows outside it.",
    )
    coarse_shares = 0.25, 0.25

    iterations: int = parameter(300, "Accepted L-BFGS steps", between=(3, 100_000))
    aspect: float = redefault(Windowed, "aspect", 2.0)

    def departure_conditions(self) -> dict[str, bool]:
        return super().departure_conditions() | {_SHAPED_START: not self.start_from}

    def copied_radius(self) -> float:
        # A window at the eccentricity r has an area of about (scale * r) ** 2 / aspect.
        return math.sqrt(self._statistics_per_channel() * self.aspect) / self.scale

    def _statistics_per_channel(self) -> float:
        """The number of statistics in one window and one channel, without the few marginal ones."""
        lags = (self.neighborhood**2 + 1) / 2
        autocorrelations = lags * (self.scales + 1 + self.scales * self.orientations)
        within_scales = self.scales * self.orientations * (self.orientations - 1) / 2
        across_scales = 3 * (self.scales - 1) * self.orientations**2
        return autocorrelations + self.channels * (within_scales + across_scales)


SETTINGS = Fs, FastFs, FsMetamer
