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
_SIDE = 224  # in pixels, as both networks see an image


class Observer:
    """Built from the state dicts of `CLASSIFIER` and `EMBEDDER`.

    Images are (channels, height, width) in 0..1. They are resized, and never cropped.
    """

    def __init__(self, classifier: Weights, embedder: Weights, device: torch.device) -> None:
        self._device = device
        self._classifier = _without_weights(CLASSIFIER)
        self._classifier.load_state_dict(classifier, assign=True)
        self._embedder = _without_weights(EMBEDDER, img_size=_SIDE)
        # The position embeddings were learned at 518 px, and timm's filter resamples them.
        resampled = checkpoint_filter_fn(dict(embedder), self._embedder)
        self._embedder.load_state_dict(resampled, assign=True)
        self._classifier.to(device)
        self._embedder.to(device)

    @torch.no_grad()
    def probabilities(self, image: Tensor) -> Tensor:
        """The probability of each of the 1,000 ImageNet classes."""
        shorter_side = min(image.shape[1:])
        size = [round(side * _SIDE / shorter_side) for side in image.shape[1:]]
        logits = self._classifier(self._standardized(image, size))
        return logits[0].softmax(0)

    @torch.no_grad()
    def embedding(self, image: Tensor) -> Tensor:
        """DINOv2's class token at unit length, for the image resized to a square."""
        token = self._embedder(self._standardized(image, [_SIDE, _SIDE]))
        return functional.normalize(token)[0]

    def _standardized(self, image: Tensor, size: list[int]) -> Tensor:
        """The image as the networks take it: an RGB batch of one, with ImageNet's means and SDs taken out."""
        image = image.to(self._device, torch.float32)
        small = functional.interpolate(image[None], size, mode="bicubic", antialias=True).clamp(0, 1)
        mean = IMAGENET_MEAN.to(image)[:, None, None]
        sd = IMAGENET_SD.to(image)[:, None, None]
        standardized = (small - mean) / sd  # a gray image is broadcast to three channels
        return standardized.contiguous(memory_format=torch.channels_last)


def likeness(stimulus: Tensor, original: Tensor) -> float:
    """The cosine of two embeddings: 1 for the same picture, and about 0 for unrelated ones."""
    return float((stimulus @ original).clamp(-1, 1))


def _without_weights(repository: str, **options: Any) -> Any:
    """Builds the network on the meta device, so that no random weights are drawn only to be replaced."""
    with torch.device("meta"):
        return timm.create_model(repository.removeprefix("timm/"), pretrained=False, **options).eval()
