"""What the user asks `pick` to do to a set's images."""

from dataclasses import dataclass
from typing import NamedTuple

from factory.errors import Problems, unknown
from factory.sets.display.curves import Display, Srgb
from factory.synthesis.settings.base import MAX_SIDE, MIN_SIDE


class Equating(NamedTuple):
    """What a value of `--equate` matches, beside the mean and the SD of luminance, which they all match.

    `images.py` and `equating/shaping.py` follow these fields. A new value also needs its sentence in
    `methods/finishing.py`, its help in `commands/set_commands.py`, and a row in docs/sets.md.
    """

    histogram: bool
    spectrum: bool


_KINDS_OF_EQUATING = {
    "luminance": Equating(histogram=False, spectrum=False),
    "histogram": Equating(histogram=True, spectrum=False),
    "spectrum": Equating(histogram=True, spectrum=True),
}


@dataclass(frozen=True, kw_only=True)
class Treatment:
    bits: int = 8
    monitor: Display | None = None  # from --gamma
    equate: str | None = None
    mean: float | None = None  # the target of equating, in gray levels of 255
    sd: float | None = None  # the target of equating, in gray levels of 255
    aperture: bool = False
    size: int | None = None  # of the longer side, in pixels

    def __post_init__(self) -> None:
        problems = Problems()
        if self.bits not in (8, 16):
            problems.add(f"--bits must be 8 or 16, not {self.bits}")
        if self.equate not in (None, *_KINDS_OF_EQUATING):
            problems.add(f"--equate: {unknown('value', str(self.equate), _KINDS_OF_EQUATING)}")
        if not self.equate and (self.mean is not None or self.sd is not None):
            problems.add("--mean and --sd are targets for equating; add --equate luminance")
        for option, value, highest in ("--mean", self.mean, 254), ("--sd", self.sd, 127):
            if value is not None and not (isinstance(value, int | float) and 1 <= value <= highest):
                problems.add(f"{option} is in gray levels of 255, and must be from 1 to {highest}, not {value!r}")
        if self.size is not None and not (isinstance(self.size, int) and MIN_SIDE <= self.size <= MAX_SIDE):
            problems.add(f"--size must be a whole number of pixels from {MIN_SIDE} to {MAX_SIDE}, not {self.size!r}")
        problems.raise_any()

    @property
    def equates_histograms(self) -> bool:
        return self.equate is not None and _KINDS_OF_EQUATING[self.equate].histogram

    @property
    def equates_spectra(self) -> bool:
        return self.equate is not None and _KINDS_OF_EQUATING[self.equate].spectrum

    @property
    def display(self) -> Display:
        """The curve by which the values in the set's files become light."""
        return self.monitor or Srgb()

    def curve_of_master(self, *, is_linear: bool) -> Display:
        """The curve by which a master's values become light. With --gamma, they are taken to be light already."""
        if is_linear or self.monitor:
            return Display()
        return Srgb()

    @property
    def changes_pictures(self) -> bool:
        """Whether the images are changed by more than their encoding for the display."""
        return bool(self.equate or self.aperture or self.size)
