"""The texture models of Wallis et al. (2017)."""

from dataclasses import dataclass
from typing import ClassVar

from factory.synthesis.papers import GATYS, LIU, PORTILLA, WALLIS
from factory.synthesis.parameters import MIN_SIDE, Change, parameter, redefault
from factory.synthesis.settings.families import Optimized, Pyramidal, Texture, WithNetwork

_REFINED = (
    "With recipe refined and match histogram, the last iterations (up to a third) descend on the histogram-matched "
    "image, so that the stimulus has both the original's histogram and the model's statistics; Wallis et al. match "
    "the histogram once, after the descent."
)


@dataclass(frozen=True, kw_only=True)
class Gram(Texture, WithNetwork):
    implementation = "gram:GramModel"
    papers = GATYS, WALLIS
    departures: ClassVar[tuple[str, ...]] = (
        "Unless the published normalized weights are given, the network is torchvision's, with its filters rescaled "
        "to a mean activation of 1 over seven photographs instead of over ImageNet.",
        "The optimizer is a projected L-BFGS instead of SciPy's L-BFGS-B.",
        "Pooling is by average unless set otherwise, as in Gatys's code; the text of Wallis et al. has max pooling.",
        _REFINED,
    )
    layers: ClassVar[tuple[str, ...]]

    pooling: str = parameter("average", "The network's 2 x 2 pooling", choices=("average", "max"))

    def size_rule(self) -> tuple[int, int]:
        return max(MIN_SIDE, 2 ** len(self.layers)), 1

    def bytes_per_pixel(self) -> int:
        return 1200 + 500 * len(self.layers)

    def seconds_per_megapixel(self) -> float:
        return self.iterations * (0.4, 1.7, 3.0, 4.6, 5.6)[len(self.layers) - 1]


_FIRST_OF_BLOCKS = ("relu1_1", "relu2_1", "relu3_1", "relu4_1", "relu5_1")


@dataclass(frozen=True, kw_only=True)
class Conv1(Gram):
    model, layers = "conv1", _FIRST_OF_BLOCKS[:1]
    summary = "Gatys texture: the Gram matrix of relu1_1"


@dataclass(frozen=True, kw_only=True)
class Conv2(Gram):
    model, layers = "conv2", _FIRST_OF_BLOCKS[:2]
    summary = "Gatys texture: Gram matrices of relu1_1 and relu2_1"


@dataclass(frozen=True, kw_only=True)
class Conv3(Gram):
    model, layers = "conv3", _FIRST_OF_BLOCKS[:3]
    summary = "Gatys texture: Gram matrices of relu1_1 to relu3_1"


@dataclass(frozen=True, kw_only=True)
class Conv4(Gram):
    model, layers = "conv4", _FIRST_OF_BLOCKS[:4]
    summary = "Gatys texture: Gram matrices of relu1_1 to relu4_1"


@dataclass(frozen=True, kw_only=True)
class Conv5(Gram):
    model, layers = "conv5", _FIRST_OF_BLOCKS
    summary = "Gatys texture: Gram matrices of relu1_1 to relu5_1"


@dataclass(frozen=True, kw_only=True)
class Powerspec(Gram):
    model, layers = "powerspec", ("relu1_1", "pool1", "pool2", "pool3", "pool4")
    summary = "Liu texture: Gram matrices of relu1_1 and pool1 to pool4, and the Fourier amplitudes"
    implementation = "gram:SpectrumModel"
    papers = LIU, WALLIS
    departures = (
        *Gram.departures,
        "The spectrum term is weighted as in Gonthier's version of the model, with pixels in 0..255 and against the "
        "mean of the five layer terms.",
    )

    iterations: int = redefault(Optimized, "iterations", 2000)
    beta: float = parameter(1e5, "Weight of the spectrum term", between=(0, 1e9))


@dataclass(frozen=True, kw_only=True)
class PortillaSimoncelli(Texture, Pyramidal):
    model = "ps"
    summary = "Portilla-Simoncelli texture: statistics of a steerable pyramid"
    implementation = "portilla_simoncelli:TextureModel"
    papers = PORTILLA, WALLIS
    changes = Change(2, "its start and weights are new, so that periodic sources keep their pattern"), *Texture.changes
    departures = (
        "The statistics are matched by L-BFGS on one loss instead of by alternating projections, and more closely.",
        "Covariances of the real bands, and the coarsest scale's outer lags and parents, are matched too; the original "
        "software measures them without imposing them.",
        "The starting noise is first given the band variances and autocorrelations of the statistics, instead of being "
        "white.",
        "No dither is added to the source before it is measured.",
        _REFINED,
    )

    iterations: int = redefault(Optimized, "iterations", 700)
