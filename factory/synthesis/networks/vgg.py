"""VGG-16 and VGG-19 (Simonyan & Zisserman 2015), as far as their weights go."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor
from torch.nn import functional

from factory.synthesis.api import Weights
from factory.synthesis.networks.convolution import Convolution, Padding


class Vgg:
    """Weights have keys like `conv1_1.weight`, in the form that `vgg_weights.convert` gives."""

    def __init__(self, weights: Weights, device: torch.device) -> None:
        names = sorted({key.partition(".")[0] for key in weights if key.startswith("conv")})
        self.convolutions = {
            name: Convolution(weights[f"{name}.weight"].to(device), weights[f"{name}.bias"].to(device))
            for name in names
        }

    def walk(
        self, images: Tensor, pooling: str, padding: Padding = "zeros", wanted: Sequence[str] | None = None
    ) -> Iterator[tuple[str, Tensor]]:
        """Yields each layer's name and (batch, channels, height, width) output, for images in 0..1.

        A layer that is not `wanted` may be left out, as it need not be stored if it is only averaged.
        """
        pool = functional.avg_pool2d if pooling == "average" else functional.max_pool2d
        # The plane of ones carries the input's offset, so that zero padding comes after standardization.
        features = torch.cat([images, torch.ones_like(images[:, :1])], 1).contiguous(memory_format=torch.channels_last)
        for name, convolution in self.convolutions.items():
            block, index = int(name[4]), int(name[6])
            layer, ends_block = f"relu{block}_{index}", f"conv{block}_{index + 1}" not in self.convolutions
            pooled = ends_block and pooling == "average" and wanted is not None and layer not in wanted
            features = convolution(features, padding, pooled)
            if not pooled:
                yield layer, features
            if ends_block:
                features = features if pooled else pool(features, 2)
                yield f"pool{block}", features

    def features(self, images: Tensor, layers: Sequence[str], pooling: str, padding: Padding = "zeros") -> list[Tensor]:
        """The outputs of `layers`, which are in the network's order. Nothing deeper is computed."""
        walk = self.walk(images, pooling, padding, layers)
        return [next(output for name, output in walk if name == layer) for layer in layers]
