"""The Portilla-Simoncelli texture, as Wallis et al. (2017) used it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

from factory.synthesis.optimized import REFINED_CHANGE, REFINED_DEPARTURE, Optimized, Texture
from factory.synthesis.papers import PORTILLA, WALLIS
from factory.synthesis.pyramid.setting import Pyramidal
from factory.synthesis.setting import CLEANER_SOURCES, Change, redefault

DEFAULT_ITERATIONS = 150
_PLAIN_ITERATIONS = 700  # of a descent that does not keep the histogram


@dataclass(frozen=True, kw_only=True)
class PortillaSimoncelli(Texture, Pyramidal):
    model = "ps"
    summary = "Portilla-Simoncelli texture: statistics of a steerable pyramid"
    implementation = f"{__package__}.model:TextureModel"
    revision = 2
    papers = PORTILLA, WALLIS
    changes = (
        Change(2, "its start and weights are new, so that periodic sources keep their pattern"),
        REFINED_CHANGE,
        Change(2, "by default it takes fewer iterations", {"iterations": _PLAIN_ITERATIONS}),
        CLEANER_SOURCES,
    )
    departures = (
        "The statistics are matched by L-BFGS on one loss instead of by alternating projections, and more closely.",
        "Covariances of the real bands, and the coarsest scale's outer lags and parents, are matched too; the original "
        "software measures them without imposing them.",
        "The starting noise is first given the band variances and autocorrelations of the statistics, instead of being "
        "white.",
        "No dither is added to the source before it is measured.",
        REFINED_DEPARTURE,
    )

    iterations: int = redefault(Optimized, "iterations", DEFAULT_ITERATIONS)

    @classmethod
    def read(cls, given: Mapping[str, object]) -> Self:
        """Only a descent that keeps the histogram has the lower default."""
        setting = super().read(given)
        if "iterations" in given or setting.holds_histogram():
            return setting
        return replace(setting, iterations=_PLAIN_ITERATIONS)


SETTINGS = (PortillaSimoncelli,)
