"""The parameters of models whose original can be given another mean and SD."""

from dataclasses import dataclass
from statistics import NormalDist

from factory.errors import BadInput
from factory.synthesis.settings.base import Preparation, Setting
from factory.synthesis.settings.parameters import parameter, read_level

MOST_CLIPPED = 0.01  # of the pixels; with more, noise is no longer Gaussian, and an original no longer the source


def check_room_for_noise(mean: float, sd: float) -> None:
    """Raises `BadInput` if Gaussian noise with this mean and SD, in gray levels of 255, would clip."""
    noise = NormalDist(mean, sd)
    clipped = noise.cdf(0) + 1 - noise.cdf(255)
    if clipped > MOST_CLIPPED:
        raise BadInput(
            f"Gaussian noise with a mean of {mean:.0f} and an SD of {sd:.0f} would have {clipped:.1%} of its pixels "
            "clipped; lower source_sd, or bring source_mean nearer to 128"
        )


@dataclass(frozen=True, kw_only=True)
class WithSourceLevels(Setting):
    source_mean: float | None = parameter(
        None, "The original's mean gray level, or keep", read=read_level, between=(1, 254), formerly=None
    )
    source_sd: float | None = parameter(
        None, "SD of the original's gray levels, or keep", read=read_level, between=(1, 127), formerly=None
    )

    def needs_room_for_noise(self) -> bool:
        """Whether Gaussian noise must fit between black and white at the original's mean and SD."""
        raise NotImplementedError

    def check(self) -> None:
        if self.prepare == "object" and (self.source_mean or self.source_sd):
            raise BadInput(
                "source_mean and source_sd would change the background of a cut-out object too; remove them, or set "
                "prepare: texture"
            )
        if self.needs_room_for_noise() and self.source_mean and self.source_sd:
            check_room_for_noise(self.source_mean, self.source_sd)
        super().check()

    def preparation(self) -> Preparation:
        preparation = super().preparation()
        return preparation._replace(
            source_mean=self.source_mean, source_sd=self.source_sd, room_for_noise=self.needs_room_for_noise()
        )
