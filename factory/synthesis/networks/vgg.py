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
        self.convolutions: dict[str, Convolution] = {}
        for name in names:
            weight = weights[f"{name}.weight"].to(device)
            bias = weights[f"{name}.bias"].to(device)
            self.convolutions[name] = Convolution(weight, bias)

    def walk(
        self, images: Tensor, pooling: str, padding: Padding = "zeros", wanted: Sequence[str] | None = None
    ) -> Iterator[tuple[str, Tensor]]:
        """Yields each layer's name and (batch, channels, height, width) output, for images in 0..1.

        A layer that is not `wanted` may be left out, as it need not be stored if it is only averaged.
        """
        pool = functional.avg_pool2d if pooling == "average" else functional.max_pool2d
        # The plane of ones carries the input's offset, so that zero padding comes after standardization.
        ones = torch.ones_like(images[:, :1])
        features = torch.cat([images, ones], 1).contiguous(memory_format=torch.channels_last)
        for name, convolution in self.convolutions.items():
            block, index = name.removeprefix("conv").split("_")
            layer = f"relu{block}_{index}"
            ends_block = f"conv{block}_{int(index) + 1}" not in self.convolutions
            is_wanted = wanted is None or layer in wanted
            if ends_block and pooling == "average" and not is_wanted:
                features = convolution(features, padding, pooled=True)
                yield f"pool{block}", features
                continue
            features = convolution(features, padding)
            yield layer, features
            if ends_block:
                features = pool(features, 2)
                yield f"pool{block}", features

    def features(self, images: Tensor, layers: Sequence[str], pooling: str, padding: Padding = "zeros") -> list[Tensor]:
        """The outputs of `layers`, which are in the network's order. Nothing deeper is computed."""
        outputs = []
        for name, output in self.walk(images, pooling, padding, wanted=layers):
            if name in layers:
                outputs.append(output)
            if name == layers[-1]:
                break
        return outputs
