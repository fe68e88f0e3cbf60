"""The texform models of Deza et al. (2019)."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Self

from factory.errors import BadInput
from factory.synthesis.papers import DEZA, FREEMAN, LONG
from factory.synthesis.parameters import Change, Preparation, Setting, Size, parameter, read_level, redefault
from factory.synthesis.settings.families import Pyramidal, WithNetwork

MAX_WINDOWS = 5000
_PUBLISHED_ALPHA = 0.8
_CUT_OUT = "The object is cut out automatically, made gray by luminance, and resized by cubic interpolation."
_PERIODIC = Change(2, "stripes, checks and dots keep their pattern")
_POOLED_DEPARTURES = (
    "The pooled statistics are matched by a fixed number of L-BFGS steps on one loss, from coarse to fine, instead "
    "of by alternating projections. The match is loose on purpose, as the original's is.",
    "The starting noise has each window's mean and band variances, instead of being white.",
    "Kurtosis is not matched; the original never imposes any above 3.",
    "Windows count in proportion to their area.",
    _CUT_OUT,
)


@dataclass(frozen=True, kw_only=True)
class Texform(Setting):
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


@dataclass(frozen=True, kw_only=True)
class FastFs(Texform, Pyramidal):
    model = "fast-fs-texform"
    summary = "Fast-FS texform: pooled pyramid statistics, with fixation outside the image"
    implementation = "freeman_simoncelli:MetamerModel"
    papers = FREEMAN, LONG, DEZA
    changes: ClassVar[tuple[Change, ...]] = (
        Change(2, "the background stays calm, and more of the steps are coarse"),
        _PERIODIC,
        *Setting.changes,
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
    changes = _PERIODIC, *Setting.changes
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


@dataclass(frozen=True, kw_only=True)
class NeuroFovea(Texform, WithNetwork):
    model = "neurofovea-texform"
    summary = "NeuroFovea texform: foveated style transfer from noise, in one pass"
    implementation = "neurofovea:NeuroFoveaModel"
    papers = (DEZA,)
    changes = (
        Change(2, "alpha is 1 by default, the decoder is new, and the background stays gray", {"alpha": 0.8}),
        *Setting.changes,
    )
    departures = (
        "Unless the published pair is given, the encoder is VGG-16 instead of VGG-19, and the decoder is a small gray "
        "one of our own, after which each window's mean luminance is restored.",
        "With our decoder the default alpha is 1, where the paper's equation 1 against Fast-FS is smallest; the "
        "paper's 0.8 is the default only with the published decoder.",
        "With our decoder, the texform of a cut-out object fades towards the edge of the frame, by a soft box that "
        "depends only on the object size that was set, and the contrast adjustment leaves the background's gray alone.",
        "Windows are blended by their weights instead of overwriting one another.",
        "Fixation is Fast-FS's unless set otherwise, as the paper gives none.",
        "The contrast adjustment, which the paper does not define, matches the mean and SD of the gray levels.",
        _CUT_OUT,
    )

    match: str = redefault(Setting, "match", "contrast")
    network: str = redefault(WithNetwork, "network", "vgg16")
    scale: float = redefault(Texform, "scale", 0.25)
    aspect: float = redefault(Texform, "aspect", 2.0)
    alpha: float = parameter(
        1.0, "The noise's share of the mixed features; 0.8 with AdaIN's decoder.pth", between=(0, 1)
    )
    decoder: str | None = parameter(None, "A local decoder file, in place of the built-in one")

    @classmethod
    def read(cls, given: Mapping[str, object]) -> Self:
        """The default `alpha` belongs to the decoder. Ours are safetensors, so a .pth file is the published kind."""
        published = str(given.get("decoder")).strip().lower().endswith(".pth")
        return super().read({"alpha": _PUBLISHED_ALPHA, **given} if published else given)

    def size_rule(self) -> tuple[int, int]:
        return 32, 8

    def bytes_per_pixel(self) -> int:
        return 1000

    def seconds_per_megapixel(self) -> float:
        return 6.0
