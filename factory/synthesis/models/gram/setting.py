"""Gram matrices of any VGG layers, and the presets of Wallis et al. (2017)."""

import re
from dataclasses import dataclass
from typing import Any, ClassVar

from factory.errors import BadInput, unknown
from factory.synthesis.optimized import Optimized
from factory.synthesis.papers import GATYS, JAGADEESH, LIU, WALLIS
from factory.synthesis.settings.base import CLEANER_SOURCES, MIN_SIDE, Provenance, redefault, truer_rows
from factory.synthesis.settings.network import WithNetwork, layer_names
from factory.synthesis.settings.parameters import parameter
from factory.synthesis.settings.texture import REFINED_CHANGE, Texture, fewer_iterations, gaussian_continuum

_EVERY_LAYER = layer_names("vgg19")
_FIRST_OF_BLOCKS = ("relu1_1", "relu2_1", "relu3_1", "relu4_1", "relu5_1")
_SECONDS_BY_BLOCK = (0.3, 1.4, 2.4, 3.9, 4.5, 5.5)  # for a megapixel and a step, as far as a block's first layer

_VGG_16 = "The network is VGG-16 instead of VGG-19."
_RESCALED = (
    "The network's filters are rescaled to a mean activation of 1 over seven photographs, where Gatys et al. (2015) "
    "used ImageNet."
)
_MAYBE_RESCALED = (
    "A local file of the published normalized weights is used as it is; any other has its filters rescaled to a mean "
    "activation of 1 over seven photographs."
)
_OPTIMIZER = "The optimizer is a projected L-BFGS instead of SciPy's L-BFGS-B."
_AVERAGE_POOLING = (
    "Pooling is by average, as in the code of Gatys et al. (2015); the text of Wallis et al. (2017) has max pooling."
)
_HELD = (
    "The histogram is imposed during the last part of the descent; Wallis et al. (2017) matched it only once, after "
    "the descent."
)
_FEWER_ITERATIONS = "There are fewer iterations than in Wallis et al. (2017)."
_GRID = (
    "On a grid, activations are multiplied by a cell's weights before the product, as by Jagadeesh and Gardner (2022); "
    "each cell's matrix is divided by the sum of its squared weights, and the cells count equally."
)


@dataclass(frozen=True, kw_only=True)
class GramTexture(Texture, WithNetwork):
    implementation = f"{__package__}.model:GramModel"
    papers = GATYS, WALLIS
    departures: ClassVar[tuple[str, ...]] = _VGG_16, _RESCALED, _MAYBE_RESCALED, _OPTIMIZER, _AVERAGE_POOLING, _HELD

    pooling: str = parameter("average", "The network's 2 x 2 pooling", choices=("average", "max"))

    def matched_layers(self) -> tuple[str, ...]:
        """In the network's order."""
        raise NotImplementedError

    def cells_across(self) -> int:
        return 1

    def _poolings(self) -> int:
        """How many come before the end of the deepest layer."""
        passed = _EVERY_LAYER[: _EVERY_LAYER.index(self.matched_layers()[-1]) + 1]
        return sum(name.startswith("pool") for name in passed)

    def needs_whole_network(self) -> bool:
        return _EVERY_LAYER.index(self.matched_layers()[-1]) > _EVERY_LAYER.index("relu5_1")

    @property
    def is_borderless(self) -> bool:
        """Zero padding marks an image's edges in its statistics. In another frame, those marks would have no place."""
        return self.tile or self.output_size is not None

    def size_rule(self) -> tuple[int, int]:
        step = 2 ** self._poolings()
        return max(MIN_SIDE, step * max(2, self.cells_across())), step if self.tile else 1

    def aim(self) -> str:
        return f"It matches the Gram matrices of a network's activations in {', '.join(self.matched_layers())}"

    def phrased_values(self) -> dict[str, Any]:
        return super().phrased_values() | ({} if self._poolings() else {"pooling": None})

    def method_sentences(self, provenance: Provenance) -> list[str]:
        sentences = super().method_sentences(provenance)
        if self.is_borderless:
            sentences.append(
                "The network's maps were padded by reflection for the originals, and circularly for the stimuli."
            )
        return sentences

    def departure_conditions(self) -> dict[str, bool]:
        return {
            _VGG_16: self.network == "vgg16",
            _RESCALED: not self.weights,
            _MAYBE_RESCALED: bool(self.weights),
            _AVERAGE_POOLING: self.pooling == "average" and self._poolings() > 0,
            _HELD: self.holds_histogram(),
            _FEWER_ITERATIONS: self.iterations < self.plain_iterations,
            _GRID: self.cells_across() > 1,
        }

    def bytes_per_pixel(self) -> int:
        return 1200 + 500 * max(len(self.matched_layers()), self._poolings() + 1)

    def seconds_per_megapixel(self) -> float:
        return self.iterations * (_SECONDS_BY_BLOCK[self._poolings()] + 0.3 * self.color)


def _read_layers(text: str) -> str:
    """In the network's order, so that the order in which they were written makes no other stimulus."""
    names = set(re.split(r"\s*\+\s*", text.lower()))
    for name in sorted(names - set(_EVERY_LAYER)):
        if re.search(r"[,\s]", name):
            raise BadInput(f"{text!r} is not a set of layers; join them with +, as in relu1_1+pool1")
        # Caffe's "conv" layers are read after the ReLU and PyTorch's before it, so the word is not taken for either.
        if name.replace("conv", "relu") in _EVERY_LAYER:
            raise BadInput(f"layers are taken after the ReLU; write {name.replace('conv', 'relu')} for {name}")
        raise BadInput(unknown("layer", name, _EVERY_LAYER))
    return "+".join(sorted(names, key=_EVERY_LAYER.index))


@dataclass(frozen=True, kw_only=True)
class Gram(GramTexture):
    model = "gram"
    summary = "Gram matrices of any VGG layers, in each cell of a grid"
    revision = 2
    changes = truer_rows(2), gaussian_continuum(2)
    papers = GATYS, JAGADEESH
    departures = *GramTexture.departures, _GRID

    layers: str = parameter("relu1_1+pool1+pool2+pool3+pool4", "VGG layers, joined by +", read=_read_layers)
    grid: int = parameter(1, "Cells along each side, each with matrices of its own", between=(1, 8))

    def matched_layers(self) -> tuple[str, ...]:
        return tuple(self.layers.split("+"))

    def cells_across(self) -> int:
        return self.grid

    def aim(self) -> str:
        return "It matches the Gram matrices of a network's activations, separately in each cell of a grid"

    def check(self) -> None:
        if self.grid > 1 and self.is_borderless:
            raise BadInput("a grid fixes the layout, so it goes with neither output_size nor tile; set grid: 1")
        for name in self.matched_layers():
            if name not in layer_names(self.network):
                raise BadInput(f"{self.network} has no layer {name}; choose another, or set network: vgg19")
        super().check()


@dataclass(frozen=True, kw_only=True)
class _Preset(GramTexture):
    revision = 3
    preset: ClassVar[tuple[str, ...]]
    plain_iterations = 1000
    changes = REFINED_CHANGE, fewer_iterations(plain_iterations), CLEANER_SOURCES, truer_rows(3), gaussian_continuum(3)
    departures = *GramTexture.departures, _FEWER_ITERATIONS

    iterations: int = redefault(Optimized, "iterations", 400)

    def matched_layers(self) -> tuple[str, ...]:
        return self.preset


@dataclass(frozen=True, kw_only=True)
class Conv1(_Preset):
    model, preset = "conv1", _FIRST_OF_BLOCKS[:1]
    summary = "Gatys texture: the Gram matrix of relu1_1"

    iterations: int = redefault(Optimized, "iterations", 500)


@dataclass(frozen=True, kw_only=True)
class Conv2(_Preset):
    model, preset = "conv2", _FIRST_OF_BLOCKS[:2]
    summary = "Gatys texture: Gram matrices of relu1_1 and relu2_1"


@dataclass(frozen=True, kw_only=True)
class Conv3(_Preset):
    model, preset = "conv3", _FIRST_OF_BLOCKS[:3]
    summary = "Gatys texture: Gram matrices of relu1_1 to relu3_1"


@dataclass(frozen=True, kw_only=True)
class Conv4(_Preset):
    model, preset = "conv4", _FIRST_OF_BLOCKS[:4]
    summary = "Gatys texture: Gram matrices of relu1_1 to relu4_1"


@dataclass(frozen=True, kw_only=True)
class Conv5(_Preset):
    model, preset = "conv5", _FIRST_OF_BLOCKS
    summary = "Gatys texture: Gram matrices of relu1_1 to relu5_1"


@dataclass(frozen=True, kw_only=True)
class Powerspec(_Preset):
    model, preset = "powerspec", ("relu1_1", "pool1", "pool2", "pool3", "pool4")
    summary = "Liu texture: Gram matrices of relu1_1 and pool1 to pool4, and the Fourier amplitudes"
    implementation = f"{__package__}.model:SpectrumModel"
    papers = LIU, WALLIS
    plain_iterations = 2000
    changes = REFINED_CHANGE, fewer_iterations(plain_iterations), CLEANER_SOURCES, truer_rows(3), gaussian_continuum(3)
    departures = (
        *_Preset.departures,
        "The spectrum term is computed with pixels from 0 to 255, and is weighted against the mean of the five layer "
        "terms.",
    )

    iterations: int = redefault(Optimized, "iterations", 800)
    beta: float = parameter(1e5, "Weight of the spectrum term", between=(0, 1e9))

    def aim(self) -> str:
        return f"{super().aim()}, and the Fourier amplitudes"

    def bytes_per_pixel(self) -> int:
        return super().bytes_per_pixel() + 640 * self.channels * self.holds_histogram()  # the longer history

    def check(self) -> None:
        if self.output_size:
            raise BadInput("powerspec matches each Fourier amplitude, which fixes the size; for output_size, use gram")
        super().check()


SETTINGS = Conv1, Conv2, Conv3, Conv4, Conv5, Powerspec, Gram
