"""Gram matrices of any VGG layers, and the presets of Wallis et al. (2017)."""

import re
from dataclasses import dataclass
from typing import Any, ClassVar

from factory.errors import BadInput, unknown
from factory.synthesis.optimized import Optimized
from factory.synthesis.papers import GATYS, JAGADEESH, LIU, WALLIS
from factory.synthesis.settings.base import MIN_SIDE, Change, Provenance, redefault
from factory.synthesis.settings.changes import (
    CLEANER_SOURCES,
    REFINED_RECIPE,
    fewer_iterations,
    gaussian_continuum,
    stricter_checks,
)
from factory.synthesis.settings.network import WithNetwork, layer_names
from factory.synthesis.settings.parameters import parameter
from factory.synthesis.settings.texture import Texture

_EVERY_LAYER = layer_names("vgg19")
# What a step costs for a megapixel, by the number of poolings that the image passes through.
_SECONDS_BY_POOLINGS = (0.3, 1.4, 2.4, 3.9, 4.5, 5.5)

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
    """What `gram` shares with its presets, conv1 to conv5 and powerspec."""

    implementation = f"{__package__}.model:GramModel"
    papers = GATYS, WALLIS
    departures: ClassVar[tuple[str, ...]] = _VGG_16, _RESCALED, _MAYBE_RESCALED, _OPTIMIZER, _AVERAGE_POOLING, _HELD

    pooling: str = parameter("average", "The network's 2 x 2 pooling", choices=("average", "max"))

    def matched_layers(self) -> tuple[str, ...]:
        """The layers whose Gram matrices are matched, in the network's order."""
        raise NotImplementedError

    def cells_across(self) -> int:
        """The number of the grid's cells along each side."""
        return 1

    def _pooling_count(self) -> int:
        """The number of pooling layers up to and including the deepest matched layer."""
        computed_layers = _EVERY_LAYER[: self._depth() + 1]
        return len([name for name in computed_layers if name.startswith("pool")])

    def _depth(self) -> int:
        """The index of the deepest matched layer among all layers."""
        return _EVERY_LAYER.index(self.matched_layers()[-1])

    def needs_whole_network(self) -> bool:
        return self._depth() > _EVERY_LAYER.index("relu5_1")

    @property
    def is_borderless(self) -> bool:
        """Whether the network must not pad with zeros.

        Zero padding leaves marks of an image's edges in its statistics. A tile or an image of another size has no
        matching edges for those marks.
        """
        return self.tile or self.output_size is not None

    def size_rule(self) -> tuple[int, int]:
        stride = 2 ** self._pooling_count()  # pixels between two units of the deepest layer
        shortest = max(MIN_SIDE, stride * max(2, self.cells_across()))
        step = stride if self.tile else 1  # a tile wraps around only if no pooling drops a row
        return shortest, step

    def aim(self) -> str:
        return f"It matches the Gram matrices of a network's activations in {', '.join(self.matched_layers())}"

    def methods_values(self) -> dict[str, Any]:
        values = super().methods_values()
        if self._pooling_count() == 0:
            values["pooling"] = None
        return values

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
            _AVERAGE_POOLING: self.pooling == "average" and self._pooling_count() > 0,
            _HELD: self.holds_histogram(),
            _FEWER_ITERATIONS: self.iterations < self.plain_iterations,
            _GRID: self.cells_across() > 1,
        }

    def bytes_per_pixel(self) -> int:
        return 1200 + 500 * max(len(self.matched_layers()), self._pooling_count() + 1)

    def seconds_per_megapixel(self) -> float:
        per_iteration = _SECONDS_BY_POOLINGS[self._pooling_count()]
        if self.color:
            per_iteration += 0.3
        return self.iterations * per_iteration


def _read_layers(text: str) -> str:
    """Reads layers joined by +. They are put in the network's order, so that any order gives the same id."""
    names = set(re.split(r"\s*\+\s*", text.lower()))
    unknown_names = names - set(_EVERY_LAYER)
    if not unknown_names:
        return "+".join(sorted(names, key=_EVERY_LAYER.index))

    name = min(unknown_names)
    if re.search(r"[,\s]", name):
        raise BadInput(f"{text!r} is not a set of layers; join them with +, as in relu1_1+pool1")
    # Caffe's "conv" layers are read after the ReLU and PyTorch's before it, so the word is not taken for either.
    after_relu = name.replace("conv", "relu")
    if after_relu in _EVERY_LAYER:
        raise BadInput(f"layers are taken after the ReLU; write {after_relu} for {name}")
    raise BadInput(unknown("layer", name, _EVERY_LAYER))


@dataclass(frozen=True, kw_only=True)
class Gram(GramTexture):
    model = "gram"
    summary = "Gram matrices of any VGG layers, in each cell of a grid"
    revision = 2
    changes = stricter_checks(2), gaussian_continuum(2)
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


def _preset_changes(iterations_before: int) -> tuple[Change, ...]:
    return (
        REFINED_RECIPE,
        fewer_iterations(iterations_before),
        CLEANER_SOURCES,
        stricter_checks(3),
        gaussian_continuum(3),
    )


@dataclass(frozen=True, kw_only=True)
class _Preset(GramTexture):
    """A model of Wallis et al. (2017), whose layers are fixed."""

    revision = 3
    preset_layers: ClassVar[tuple[str, ...]]
    plain_iterations = 1000
    changes = _preset_changes(iterations_before=plain_iterations)
    departures = *GramTexture.departures, _FEWER_ITERATIONS

    iterations: int = redefault(Optimized, "iterations", 400)

    def matched_layers(self) -> tuple[str, ...]:
        return self.preset_layers


@dataclass(frozen=True, kw_only=True)
class Conv1(_Preset):
    model = "conv1"
    preset_layers = ("relu1_1",)
    summary = "Gatys texture: the Gram matrix of relu1_1"

    iterations: int = redefault(Optimized, "iterations", 500)


@dataclass(frozen=True, kw_only=True)
class Conv2(_Preset):
    model = "conv2"
    preset_layers = ("relu1_1", "relu2_1")
    summary = "Gatys texture: Gram matrices of relu1_1 and relu2_1"


@dataclass(frozen=True, kw_only=True)
class Conv3(_Preset):
    model = "conv3"
    preset_layers = ("relu1_1", "relu2_1", "relu3_1")
    summary = "Gatys texture: Gram matrices of relu1_1 to relu3_1"


@dataclass(frozen=True, kw_only=True)
class Conv4(_Preset):
    model = "conv4"
    preset_layers = ("relu1_1", "relu2_1", "relu3_1", "relu4_1")
    summary = "Gatys texture: Gram matrices of relu1_1 to relu4_1"


@dataclass(frozen=True, kw_only=True)
class Conv5(_Preset):
    model = "conv5"
    preset_layers = ("relu1_1", "relu2_1", "relu3_1", "relu4_1", "relu5_1")
    summary = "Gatys texture: Gram matrices of relu1_1 to relu5_1"


@dataclass(frozen=True, kw_only=True)
class Powerspec(_Preset):
    model = "powerspec"
    preset_layers = ("relu1_1", "pool1", "pool2", "pool3", "pool4")
    summary = "Liu texture: Gram matrices of relu1_1 and pool1 to pool4, and the Fourier amplitudes"
    implementation = f"{__package__}.model:SpectrumModel"
    papers = LIU, WALLIS
    plain_iterations = 2000
    changes = _preset_changes(iterations_before=plain_iterations)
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
        if self.holds_histogram():  # the optimizer then keeps a longer history
            return super().bytes_per_pixel() + 640 * self.channels
        return super().bytes_per_pixel()

    def check(self) -> None:
        if self.output_size:
            raise BadInput("powerspec matches each Fourier amplitude, which fixes the size; for output_size, use gram")
        super().check()


SETTINGS = Conv1, Conv2, Conv3, Conv4, Conv5, Powerspec, Gram
