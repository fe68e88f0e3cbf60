"""The parameters of models that work on a cut-out object, on a gray background."""

from dataclasses import dataclass

from factory.errors import BadInput
from factory.synthesis.settings.base import Preparation, Setting, redefault
from factory.synthesis.settings.parameters import Size, parameter, read_level

CUT_OUT_DEPARTURE = "The object is cut out automatically, and resized by antialiased cubic interpolation."


@dataclass(frozen=True, kw_only=True)
class OfObject(Setting):
    size: Size | None = redefault(Setting, "size", Size(640, 640))
    prepare: str = redefault(Setting, "prepare", "object")
    match: str = redefault(Setting, "match", "none")
    object_size: float = parameter(0.8, "The object's extent as a share of the frame", between=(0.05, 1))
    object_mean: float | None = parameter(None, "The object's gray level, or keep", read=read_level, between=(0, 255))
    object_sd: float | None = parameter(
        None, "SD of the object's gray levels, or keep", read=read_level, between=(1, 128)
    )

    def check(self) -> None:
        for name in "object_size", "object_mean", "object_sd":
            is_set = getattr(self, name) != self.parameters()[name].default
            if is_set and self.prepare != "object":
                raise BadInput(f"{name} has no effect with prepare: {self.prepare}; remove it, or set prepare: object")
        super().check()

    def departure_conditions(self) -> dict[str, bool]:
        return super().departure_conditions() | {CUT_OUT_DEPARTURE: self.prepare == "object"}

    def preparation(self) -> Preparation:
        preparation = super().preparation()
        if self.prepare != "object":
            return preparation
        return preparation._replace(
            object_size=self.object_size, object_mean=self.object_mean, object_sd=self.object_sd
        )
