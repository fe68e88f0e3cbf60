"""Decoders from relu4_1 back to a gray image: our own, and the published one of AdaIN (Huang & Belongie 2017)."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from factory.errors import BadInput
from factory.synthesis.api import Conversion, Weights
from factory.synthesis.models.neurofovea.setting import GRAY_DECODER
from factory.synthesis.networks.convolution import Convolution
from factory.synthesis.networks.vgg import Vgg
from factory.synthesis.networks.weight_files import read_tensors
from factory.synthesis.settings.base import BACKGROUND

CELL = 8  # pixels along the side of one relu4_1 position

# Each stage halves the channels and doubles the grid. Shapes are (out, in, side).
SHAPES = {
    "entry": (192, 512, 1),
    **{f"residual{index}": (192, 192, 3) for index in range(4)},
    "narrow4": (96, 192, 3),
    "mix4": (96, 96, 3),
    "refine4": (96, 96, 3),
    "narrow2": (48, 96, 3),
    "mix2": (48, 48, 3),
    "narrow1": (16, 48, 3),
    "mix1": (16, 16, 3),
    "exit": (1, 16, 3),
}
_PUBLISHED = {1: 256, 5: 256, 8: 256, 11: 256, 14: 128, 18: 128, 21: 64, 25: 64, 28: 3}  # key: output channels
_PUBLISHED_DOUBLES_AFTER = (1, 14, 21)


def encode(network: Vgg, images: Tensor) -> Tensor:
    return network.features(images, ["relu4_1"], "max", "reflect")[0]


def fingerprint(network: Vgg) -> Tensor:
    """The mean response to a fixed chirp. Unlike a hash, it tolerates another machine's rounding."""
    ramp = torch.linspace(0, 9, 64)
    return encode(network, (0.5 + 0.4 * torch.sin(ramp[:, None] ** 2 + ramp**2))[None, None]).mean((0, 2, 3))


def blank_features(network: Vgg, device: torch.device) -> Tensor:
    return encode(network, torch.full((1, 1, 32, 32), BACKGROUND / 255, device=device)).mean((2, 3), keepdim=True)


def _doubled(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2)


def reconstruct(change: Tensor, layer: Callable[[str, Tensor], Tensor]) -> Tensor:
    """Our decoder. It has no biases and sees how features differ from the background's, which so stays exactly flat."""
    hidden = layer("entry", change / 4)
    for first in 0, 2:
        hidden = hidden + layer(f"residual{first + 1}", layer(f"residual{first}", hidden).relu())
    hidden = _doubled(layer("narrow4", hidden))
    hidden = hidden + layer("refine4", layer("mix4", hidden).relu())
    hidden = layer("mix2", _doubled(layer("narrow2", hidden).relu())).relu()
    hidden = layer("mix1", _doubled(layer("narrow1", hidden))).relu()
    return BACKGROUND / 255 + layer("exit", hidden) / 8


def linear_layer(weight: Tensor) -> Callable[[Tensor], Tensor]:
    if weight.shape[2] == 1:
        return lambda features: functional.conv2d(features, weight)
    return Convolution(weight, weight.new_zeros(len(weight)), relu=False)


def convert(conversion: Conversion) -> dict[str, Tensor]:
    """A decoder file's tensors under `decoder.` keys, once they are known to belong to the encoder."""
    state, encoder = read_tensors(conversion.path), conversion.earlier
    shapes: dict[str, tuple[int, ...]]
    if "encoder" in state:
        if encoder["conv1_1.weight"].shape[1] > 2:
            raise BadInput(GRAY_DECODER)
        shapes = {name: (outputs, inputs, side, side) for name, (outputs, inputs, side) in SHAPES.items()}
        expected = fingerprint(Vgg(encoder, torch.device("cpu")))
        belongs = (
            state["encoder"].shape == expected.shape and (state["encoder"] - expected).norm() < expected.norm() / 100
        )
    else:
        shapes, inputs = {}, 512
        for key, outputs in _PUBLISHED.items():
            shapes |= {f"{key}.weight": (outputs, inputs, 3, 3), f"{key}.bias": (outputs,)}
            inputs = outputs
        belongs = "published" in encoder
    for name, shape in shapes.items():
        if name not in state or state[name].shape != shape:
            raise BadInput(f"not a decoder: {name} should be there with shape {shape}")
    if not belongs:
        raise BadInput(
            "the decoder was trained for another encoder. The built-in one needs the hub's network: vgg16, "
            "and AdaIN's decoder.pth needs network: vgg19 with weights: vgg_normalised.pth"
        )
    return {f"decoder.{name}": state[name].float().clone() for name in shapes}


class OwnDecoder:
    def __init__(self, weights: Weights, network: Vgg, device: torch.device) -> None:
        self._layers = {name: linear_layer(weights[f"decoder.{name}"].to(device)) for name in SHAPES}
        self._blank = blank_features(network, device)

    def __call__(self, features: Tensor) -> Tensor:
        return reconstruct(features - self._blank, lambda name, hidden: self._layers[name](hidden))


class PublishedDecoder:
    def __init__(self, weights: Weights, device: torch.device, color: bool = False) -> None:
        self._color = color
        self._layers = {
            key: Convolution(
                weights[f"decoder.{key}.weight"].to(device), weights[f"decoder.{key}.bias"].to(device), relu=outputs > 3
            )
            for key, outputs in _PUBLISHED.items()
        }

    def __call__(self, features: Tensor) -> Tensor:
        for key, layer in self._layers.items():
            features = layer(features, "reflect")
            if key in _PUBLISHED_DOUBLES_AFTER:
                features = _doubled(features)
        return features if self._color else features.mean(1, keepdim=True)
