"""What keeps a network's loss and gradient sound under `torch.autocast`."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor

from factory.synthesis.targets import per_image


def _is_autocast(tensor: Tensor) -> bool:
    return torch.amp.is_autocast_available(tensor.device.type) and torch.is_autocast_enabled(tensor.device.type)


def without_autocast(tensor: Tensor) -> AbstractContextManager[object]:
    return torch.autocast(tensor.device.type, enabled=False) if _is_autocast(tensor) else nullcontext()


def at_least_float32(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.element_size() < 4 else tensor


def with_gradient_in_range(loss: Callable[[Tensor], Tensor], images: Tensor, size: float) -> Tensor:
    """`loss(images)`, for a sum of squares whose gradient inside the network is about `size` times its root.

    The loss falls by many powers of ten, which float16 cannot span. So each member's gradient goes through the network
    scaled to about 1, and is scaled back at the image.
    """
    if not (_is_autocast(images) and torch.get_autocast_dtype(images.device.type) == torch.float16):
        return loss(images)
    entry = images.view_as(images)
    value = loss(entry)
    if value.requires_grad:
        # A power of two, so that scaling rounds nothing.
        expected = (size * value.detach().sqrt().clamp_min(1e-10)).log2().round().exp2()
        value.register_hook(lambda gradient: gradient / expected)
        entry.register_hook(lambda gradient: gradient * per_image(expected))
    return value
