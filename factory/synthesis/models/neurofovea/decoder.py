"""The encoder up to relu4_1, and two decoders back to an image: our own, and AdaIN's (Huang & Belongie 2017).

training/train_decoder.py trains our own.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from factory.errors import BadInput
from factory.synthesis.api import Conversion, Weights
from factory.synthesis.models.neurofovea.setting import NO_COLOR_DECODER
from factory.synthesis.networks.convolution import Convolution
from factory.synthesis.networks.vgg import Vgg
from factory.synthesis.networks.weight_files import read_tensors
from factory.synthesis.settings.base import BACKGROUND

CELL = 8  # the pixels along each side of one position of relu4_1
GRAY = BACKGROUND / 255

# The weights of our own decoder's layers, as (outputs, inputs, height, width). `reconstruct` connects them. In a name,
# 4, 2 and 1 are the pixels along each side of one position.
OWN_SHAPES = {
    "entry": (192, 512, 1, 1),
    "residual0": (192, 192, 3, 3),
    "residual1": (192, 192, 3, 3),
    "residual2": (192, 192, 3, 3),
    "residual3": (192, 192, 3, 3),
    "narrow4": (96, 192, 3, 3),
    "mix4": (96, 96, 3, 3),
    "refine4": (96, 96, 3, 3),
    "narrow2": (48, 96, 3, 3),
    "mix2": (48, 48, 3, 3),
    "narrow1": (16, 48, 3, 3),
    "mix1": (16, 16, 3, 3),
    "exit": (1, 16, 3, 3),
}


class _PublishedLayer(NamedTuple):
    """A 3 x 3 convolution of AdaIN's decoder."""

    key: int  # in decoder.pth
    inputs: int
    outputs: int
    is_upsampled: bool = False  # whether the grid is doubled after it


_PUBLISHED_LAYERS = (
    _PublishedLayer(1, 512, 256, is_upsampled=True),
    _PublishedLayer(5, 256, 256),
    _PublishedLayer(8, 256, 256),
    _PublishedLayer(11, 256, 256),
    _PublishedLayer(14, 256, 128, is_upsampled=True),
    _PublishedLayer(18, 128, 128),
    _PublishedLayer(21, 128, 64, is_upsampled=True),
    _PublishedLayer(25, 64, 64),
    _PublishedLayer(28, 64, 3),
)


def encode(network: Vgg, images: Tensor) -> Tensor:
    """The activations of relu4_1, as (batch, 512, height / CELL, width / CELL)."""
    (features,) = network.features(images, ["relu4_1"], "max", "reflect")
    return features


def background_features(network: Vgg, device: torch.device) -> Tensor:
    """The (1, 512, 1, 1) features of the plain gray background."""
    background = torch.full((1, 1, 32, 32), GRAY, device=device)
    return encode(network, background).mean((2, 3), keepdim=True)


def reconstruct(change: Tensor, layer: Callable[[str, Tensor], Tensor]) -> Tensor:
    """Our own decoder's architecture. `layer(name, input)` applies one of the `OWN_SHAPES`.

    `change` is the features minus those of the background. There are no biases, so the background stays exactly flat.
    """
    hidden = layer("entry", change / 4)
    hidden = hidden + layer("residual1", layer("residual0", hidden).relu())
    hidden = hidden + layer("residual3", layer("residual2", hidden).relu())

    hidden = _upsampled(layer("narrow4", hidden))
    hidden = hidden + layer("refine4", layer("mix4", hidden).relu())

    hidden = _upsampled(layer("narrow2", hidden).relu())
    hidden = layer("mix2", hidden).relu()

    hidden = _upsampled(layer("narrow1", hidden))
    hidden = layer("mix1", hidden).relu()
    return GRAY + layer("exit", hidden) / 8


def linear_layer(weight: Tensor) -> Callable[[Tensor], Tensor]:
    """A convolution without a bias or a ReLU, whose weight is frozen."""
    if weight.shape[2:] == (1, 1):  # `Convolution` is for 3 x 3 filters
        return lambda features: functional.conv2d(features, weight)
    return Convolution(weight, weight.new_zeros(len(weight)), relu=False)


def _upsampled(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2)


class OwnDecoder:
    """Turns features into gray images."""

    def __init__(self, weights: Weights, network: Vgg, device: torch.device) -> None:
        self._layers = {name: linear_layer(weights[f"decoder.{name}"].to(device)) for name in OWN_SHAPES}
        self._background = background_features(network, device)

    def __call__(self, features: Tensor) -> Tensor:
        return reconstruct(features - self._background, lambda name, hidden: self._layers[name](hidden))


class PublishedDecoder:
    """Turns features into RGB images, or into the mean of their channels."""

    def __init__(self, weights: Weights, device: torch.device, *, color: bool = False) -> None:
        self._color = color
        self._convolutions = {}
        for layer in _PUBLISHED_LAYERS:
            weight = weights[f"decoder.{layer.key}.weight"].to(device)
            bias = weights[f"decoder.{layer.key}.bias"].to(device)
            self._convolutions[layer] = Convolution(weight, bias, relu=layer != _PUBLISHED_LAYERS[-1])

    def __call__(self, features: Tensor) -> Tensor:
        for layer, convolution in self._convolutions.items():
            features = convolution(features, "reflect")
            if layer.is_upsampled:
                features = _upsampled(features)
        return features if self._color else features.mean(1, keepdim=True)


def encoder_fingerprint(encoder: Weights) -> Tensor:
    """The encoder's mean response to a fixed chirp. Unlike a hash, it tolerates another machine's rounding.

    A file of our own decoder holds that of the encoder for which it was trained, under the key "encoder".
    """
    ramp = torch.linspace(0, 9, 64)
    chirp = 0.5 + 0.4 * torch.sin(ramp[:, None] ** 2 + ramp**2)
    return encode(Vgg(encoder, torch.device("cpu")), chirp[None, None]).mean((0, 2, 3))


def convert(conversion: Conversion) -> dict[str, Tensor]:
    """Checks a decoder's file against the encoder, and returns its tensors under keys that start with `decoder.`."""
    state = read_tensors(conversion.path)
    encoder = conversion.earlier
    shapes: dict[str, tuple[int, ...]]
    if "encoder" in state:
        channels = encoder["conv1_1.weight"].shape[1] - 1  # its last input is a plane of ones
        if channels > 1:
            raise BadInput(NO_COLOR_DECODER)
        shapes = dict(OWN_SHAPES)
        fits_encoder = _is_close(state["encoder"], encoder_fingerprint(encoder))
    else:
        shapes = _published_shapes()
        fits_encoder = "published" in encoder

    for key, shape in shapes.items():
        if key not in state or state[key].shape != shape:
            raise BadInput(f"not a decoder: {key} should be there with shape {shape}")
    if not fits_encoder:
        raise BadInput(
            "the decoder was trained for another encoder. The built-in one needs the hub's network: vgg16, "
            "and AdaIN's decoder.pth needs network: vgg19 with weights: vgg_normalised.pth"
        )
    return {f"decoder.{key}": state[key].float().clone() for key in shapes}


def _published_shapes() -> dict[str, tuple[int, ...]]:
    shapes: dict[str, tuple[int, ...]] = {}
    for layer in _PUBLISHED_LAYERS:
        shapes[f"{layer.key}.weight"] = (layer.outputs, layer.inputs, 3, 3)
        shapes[f"{layer.key}.bias"] = (layer.outputs,)
    return shapes


def _is_close(stored: Tensor, expected: Tensor) -> bool:
    return stored.shape == expected.shape and bool((stored - expected).norm() < expected.norm() / 100)
