"""The Portilla-Simoncelli texture, as Wallis et al. (2017) used it."""

from dataclasses import dataclass

from factory.synthesis.optimized import REFINED_CHANGE, REFINED_DEPARTURE, Optimized, Texture, fewer_iterations
from factory.synthesis.papers import PORTILLA, WALLIS
from factory.synthesis.pyramid.setting import Pyramidal
from factory.synthesis.setting import CLEANER_SOURCES, Change, redefault


@dataclass(frozen=True, kw_only=True)
class PortillaSimoncelli(Texture, Pyramidal):
    model = "ps"
    summary = "Portilla-Simoncelli texture: statistics of a steerable pyramid"
    implementation = f"{__package__}.model:TextureModel"
    revision = 2
    papers = PORTILLA, WALLIS
    plain_iterations = 700
    changes = (
        Change(2, "its start and weights are new, so that periodic sources keep their pattern"),
        REFINED_CHANGE,
        fewer_iterations(plain_iterations),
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

    iterations: int = redefault(Optimized, "iterations", 200)


SETTINGS = (PortillaSimoncelli,)
