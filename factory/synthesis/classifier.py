"""ResNet-50 (He et al. 2016) on gray images, from weights in torchvision's layout."""

import torch
from torch import Tensor
from torch.nn import functional

from factory.synthesis.convolution import Convolution
from factory.synthesis.vgg import Weights
from factory.synthesis.vgg_weights import IMAGENET_MEAN, IMAGENET_SD

_SIDE = 224
_BLOCKS = (3, 4, 6, 3)


class Classifier:
    def __init__(self, state: Weights, device: torch.device) -> None:
        self._state = {key: value.to(device) for key, value in state.items()}
        self._layers: dict[str, Convolution] = {}

    def _layer(self, features: Tensor, name: str, norm: str, stride: int = 1) -> Tensor:
        """A convolution with its batch normalization folded in."""
        if name not in self._layers:
            state = self._state
            gain = state[f"{norm}.weight"] / (state[f"{norm}.running_var"] + 1e-5).sqrt()
            bias = state[f"{norm}.bias"] - gain * state[f"{norm}.running_mean"]
            self._layers[name] = Convolution(state[f"{name}.weight"] * gain[:, None, None, None], bias, relu=False)
        layer = self._layers[name]
        if layer.weight.shape[2] == 3 and stride == 1:
            return layer(features)
        return functional.conv2d(features, layer.weight, layer.bias, stride, layer.weight.shape[2] // 2)

    @torch.no_grad()
    def __call__(self, image: Tensor) -> Tensor:
        """The 1,000 ImageNet classes' probabilities for a whole (height, width) image in 0..1."""
        size = [round(side * _SIDE / min(image.shape)) for side in image.shape]
        small = functional.interpolate(image[None, None], size, mode="bicubic", antialias=True).clamp(0, 1)
        x = (small - IMAGENET_MEAN.to(image)[:, None, None]) / IMAGENET_SD.to(image)[:, None, None]
        x = self._layer(x.contiguous(memory_format=torch.channels_last), "conv1", "bn1", 2).relu_()
        x = functional.max_pool2d(x, 3, 2, 1)
        for stage, count in enumerate(_BLOCKS, 1):
            for index in range(count):
                at, stride = f"layer{stage}.{index}", 2 if stage > 1 and index == 0 else 1
                y = self._layer(x, f"{at}.conv1", f"{at}.bn1").relu_()
                y = self._layer(y, f"{at}.conv2", f"{at}.bn2", stride).relu_()
                y = self._layer(y, f"{at}.conv3", f"{at}.bn3")
                x = y.add_(x if index else self._layer(x, f"{at}.downsample.0", f"{at}.downsample.1", stride)).relu_()
        return functional.linear(x.mean((2, 3)), self._state["fc.weight"], self._state["fc.bias"])[0].softmax(0)
