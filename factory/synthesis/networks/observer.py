"""Two networks that stand in for an observer: ResNet-50 (He et al. 2016) and DINOv2 (Oquab et al. 2024)."""

from typing import Any

import timm
import torch
from timm.models.vision_transformer import checkpoint_filter_fn
from torch import Tensor
from torch.nn import functional

from factory.synthesis.api import Weights
from factory.synthesis.networks.vgg_weights import IMAGENET_MEAN, IMAGENET_SD

CLASSIFIER = "timm/resnet50.a1_in1k"
EMBEDDER = "timm/vit_small_patch14_dinov2.lvd142m"
_SIDE = 224


class Observer:
    """Takes the state dicts of `CLASSIFIER` and `EMBEDDER`. A (channels, height, width) image is seen whole."""

    def __init__(self, classifier: Weights, embedder: Weights, device: torch.device) -> None:
        self._device = device
        self._classifier = _empty(CLASSIFIER)
        self._classifier.load_state_dict(classifier, assign=True)
        self._embedder = _empty(EMBEDDER, img_size=_SIDE)
        # The filter resamples the position embeddings, which were learned at 518 px.
        self._embedder.load_state_dict(checkpoint_filter_fn(dict(embedder), self._embedder), assign=True)
        self._classifier.to(device)
        self._embedder.to(device)

    @torch.no_grad()
    def probabilities(self, image: Tensor) -> Tensor:
        """Of the 1,000 ImageNet classes."""
        size = [round(side * _SIDE / min(image.shape[1:])) for side in image.shape[1:]]
        return self._classifier(self._standardized(image, size))[0].softmax(0)

    @torch.no_grad()
    def embedding(self, image: Tensor) -> Tensor:
        """DINOv2's class token at unit length, for the image resized to a square."""
        return functional.normalize(self._embedder(self._standardized(image, [_SIDE, _SIDE])))[0]

    def _standardized(self, image: Tensor, size: list[int]) -> Tensor:
        image = image.to(self._device, torch.float32)
        small = functional.interpolate(image[None], size, mode="bicubic", antialias=True).clamp(0, 1)
        colors = (small - IMAGENET_MEAN.to(image)[:, None, None]) / IMAGENET_SD.to(image)[:, None, None]
        return colors.contiguous(memory_format=torch.channels_last)


def likeness(stimulus: Tensor, original: Tensor) -> float:
    """The cosine of two embeddings: 1 for the same picture, and about 0 for unrelated ones."""
    return float((stimulus @ original).clamp(-1, 1))


def _empty(repository: str, **options: Any) -> Any:
    """On the meta device, so that no random weights are drawn only to be replaced."""
    with torch.device("meta"):
        return timm.create_model(repository.removeprefix("timm/"), pretrained=False, **options).eval()
