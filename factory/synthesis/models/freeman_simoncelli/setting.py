"""Long's texforms, and their fast form."""

from dataclasses import dataclass
from typing import ClassVar

from factory.errors import BadInput
from factory.synthesis.papers import DEZA, FREEMAN, LONG
from factory.synthesis.parameters import Size, parameter
from factory.synthesis.pyramid.setting import Pyramidal
from factory.synthesis.setting import CLEANER_SOURCES, Change, Preparation, redefault
from factory.synthesis.texforms.setting import CUT_OUT_DEPARTURE, Texform

_PERIODIC = Change(2, "stripes, checks and dots keep their pattern")
_POOLED_DEPARTURES = (
    "The pooled statistics are matched by a fixed number of L-BFGS steps on one loss, from coarse to fine, instead "
    "of by alternating projections. The match is loose on purpose, as the original's is.",
    "The starting noise has each window's mean and band variances, instead of being white.",
    "Kurtosis is not matched; the original never imposes any above 3.",
    "Windows count in proportion to their area.",
    CUT_OUT_DEPARTURE,
)


@dataclass(frozen=True, kw_only=True)
class FastFs(Texform, Pyramidal):
    model = "fast-fs-texform"
    summary = "Fast-FS texform: pooled pyramid statistics, with fixation outside the image"
    implementation = f"{__package__}.model:MetamerModel"
    revision = 2
    papers = FREEMAN, LONG, DEZA
    changes: ClassVar[tuple[Change, ...]] = (
        Change(2, "the background stays calm, and more of the steps are coarse"),
        _PERIODIC,
        CLEANER_SOURCES,
    )
    departures: ClassVar[tuple[str, ...]] = (
        *_POOLED_DEPARTURES,
        "For a cut-out object, the starting noise and the steps are weighted towards the middle of the frame, by a "
        "soft box that depends only on the object size that was set. This keeps the background calm.",
    )
    # Of the iterations, at a quarter and at half the size. The coarse scales are slow to settle, and fine steps are
    # what makes an object recognizable.
    coarse_shares: ClassVar[tuple[float, float]] = 0.7, 0.19

    iterations: int = parameter(140, "Accepted L-BFGS steps; many more bring the object back", between=(3, 100_000))
    neighborhood: int = redefault(Pyramidal, "neighborhood", 7)

    def seconds_per_megapixel(self) -> float:
        return 0.55 * super().seconds_per_megapixel()


@dataclass(frozen=True, kw_only=True)
class Fs(FastFs):
    model = "fs-texform"
    summary = "Long's texform: an object in the periphery of a foveated metamer, cropped out"
    changes = _PERIODIC, CLEANER_SOURCES
    departures = (*_POOLED_DEPARTURES, "Only the windows that touch the crop, and their neighbors, are matched.")
    coarse_shares = 0.42, 0.33

    iterations: int = redefault(FastFs, "iterations", 60)  # so small an object comes back sooner
    fixation_x: float = redefault(Texform, "fixation_x", 0.5)
    fixation_y: float = redefault(Texform, "fixation_y", 0.5)
    object_size: float = parameter(180 / 640, "The object's extent as a share of the frame", between=(0.05, 0.3))
    object_mean: float | None = redefault(Texform, "object_mean", 130.0)
    object_sd: float | None = redefault(Texform, "object_sd", 20.0)
    side: str = parameter("right", "Which copy of the object is cropped", choices=("right", "left"))

    def check_size(self, size: Size) -> None:
        if size.height != size.width:
            raise BadInput(f"{self.model} needs a square frame, not {size}")
        super().check_size(size)

    def preparation(self) -> Preparation:
        how = super().preparation()
        return how._replace(eccentricity=220 / 640) if self.prepare == "object" else how

    def crop(self, frame: Size) -> tuple[slice, slice]:
        top, left, side = (round(at * frame.width / 640) for at in (223, 443 if self.side == "right" else 3, 193))
        return slice(top, top + side), slice(left, left + side)


SETTINGS = Fs, FastFs
