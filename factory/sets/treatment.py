"""What `pick` does to a set's images, as the user asked for it."""

from dataclasses import dataclass

from factory.errors import BadInput, Problems, unknown
from factory.sets.display import Display, Srgb
from factory.synthesis.settings.base import MAX_SIDE, MIN_SIDE

_EQUATED = ("luminance", "histogram", "spectrum")


@dataclass(frozen=True, kw_only=True)
class Treatment:
    bits: int = 8
    monitor: Display | None = None  # from --gamma
    equate: str | None = None
    mean: float | None = None  # this and `sd` are gray levels, of 255
    sd: float | None = None
    aperture: bool = False
    size: int | None = None  # of the longer side

    def __post_init__(self) -> None:
        problems = Problems()
        if self.bits not in (8, 16):
            problems.add(f"--bits must be 8 or 16, not {self.bits}")
        if self.equate not in (None, *_EQUATED):
            problems.add(f"--equate: {unknown('value', str(self.equate), _EQUATED)}")
        if not self.equate and (self.mean is not None or self.sd is not None):
            problems.add("--mean and --sd are targets for equating; add --equate luminance")
        for option, value, most in ("--mean", self.mean, 254), ("--sd", self.sd, 127):
            if value is not None and not (isinstance(value, int | float) and 1 <= value <= most):
                problems.add(f"{option} is in gray levels of 255, and must be from 1 to {most}, not {value!r}")
        if self.size is not None and not (isinstance(self.size, int) and MIN_SIDE <= self.size <= MAX_SIDE):
            problems.add(f"--size must be a whole number of pixels from {MIN_SIDE} to {MAX_SIDE}, not {self.size!r}")
        if problems.found:
            raise BadInput(*problems.found)

    @property
    def display(self) -> Display:
        """How the values in the set's files become light."""
        return self.monitor or Srgb()

    def curve_of_master(self, is_linear: bool) -> Display:
        """How a master's values become light. For a described monitor, they are taken to be light already."""
        return Display() if is_linear or self.monitor else Srgb()

    @property
    def changes_pictures(self) -> bool:
        """Whether it does more than to encode the masters for the display."""
        return bool(self.equate or self.aperture or self.size)
