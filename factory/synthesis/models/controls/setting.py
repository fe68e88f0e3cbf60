"""Phase scrambling and diffeomorphic scrambling. Neither descends on a loss."""

import math
from dataclasses import dataclass

from factory.errors import BadInput
from factory.synthesis.papers import STOJANOSKI
from factory.synthesis.settings.base import Change, Provenance, Setting, redefault
from factory.synthesis.settings.changes import stricter_checks
from factory.synthesis.settings.objects import CUT_OUT_DEPARTURE, OfObject
from factory.synthesis.settings.parameters import parameter
from factory.synthesis.settings.source_levels import WithSourceLevels

_LARGEST_STEP = 6  # in thousandths of the frame; a larger step of the warp could fold the picture


@dataclass(frozen=True, kw_only=True)
class PhaseScrambled(WithSourceLevels):
    model = "phase-scrambled"
    kind = "control"
    summary = "Gaussian noise with the original's Fourier amplitudes and mean"
    implementation = f"{__package__}.phase:PhaseModel"
    revision = 2
    changes = stricter_checks(2), Change(2, "an original's contrast is lowered where its noise would clip")
    departures = ()

    match: str = redefault(Setting, "match", "none")

    def needs_room_for_noise(self) -> bool:
        return self.match != "histogram"

    def aim(self) -> str:
        return "It keeps the original's mean and Fourier amplitudes, and takes random phases from white noise"

    def method_sentences(self, provenance: Provenance) -> list[str]:
        steps = "Clipping to the displayable range" if self.match == "none" else "The matching described below"
        sentences = [
            f"{steps} alternated with restoring the amplitudes, aiming at an RMS error under 1 % of the original's SD.",
            "A synthesis with an error over 3 % counted as failed.",
        ]
        if self.color:
            sentences.append("All three channels got the same random change of phase.")
        return sentences

    def check(self) -> None:
        if self.color and self.match == "histogram":
            raise BadInput(
                "in color, the amplitudes and the histogram together bring the picture back; use match: none, which "
                "keeps the mean and covariance of the colors"
            )
        super().check()

    def bytes_per_pixel(self) -> int:
        return 200 * self.channels

    def seconds_per_megapixel(self) -> float:
        return self.channels * (20 if self.match == "histogram" else 2)


@dataclass(frozen=True, kw_only=True)
class Diffeomorphic(OfObject):
    model = "diffeomorphic"
    kind = "control"
    summary = "The object, warped smoothly until it cannot be named"
    implementation = f"{__package__}.warp:WarpModel"
    revision = 2
    changes = (stricter_checks(2),)
    papers = (STOJANOSKI,)
    departures = (
        "The steps of the warp are composed and the picture is resampled once, which is sharper than resampling it at "
        "each step.",
        "The distortion is in thousandths of the frame, which stands for the original software's canvas of 1,000 px.",
        CUT_OUT_DEPARTURE,
    )

    object_size: float = redefault(OfObject, "object_size", 0.5)  # or the warp would reach the edge
    distortion: float = parameter(80.0, "RMS of the steps, summed, in thousandths of the frame", between=(0, 500))
    steps: int = parameter(20, "How often the warp is applied", between=(1, 1000))

    def aim(self) -> str:
        return "It warps the original repeatedly by one smooth, random displacement field"

    def check(self) -> None:
        if self.distortion > _LARGEST_STEP * self.steps:
            least = math.ceil(self.distortion / _LARGEST_STEP)
            raise BadInput(
                f"a distortion of {self.distortion:g} in {self.steps} steps would fold the picture; "
                f"take at least {least} steps, or lower distortion"
            )
        super().check()

    def bytes_per_pixel(self) -> int:
        return 400

    def seconds_per_megapixel(self) -> float:
        return 1 + 0.03 * self.steps


SETTINGS = PhaseScrambled, Diffeomorphic
