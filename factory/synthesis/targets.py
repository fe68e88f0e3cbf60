"""Targets are all that a model keeps of its sources. This has their type, and the range of gray levels among them."""

from torch import Tensor

# Every tensor has the batch as its first axis, so the engine can pick each member's targets by indexing.
Targets = dict[str, Tensor]


def pixel_range(sources: Tensor) -> Targets:
    """The darkest and the lightest value of each source, between which a descent keeps its pixels."""
    pixels = sources.flatten(1)
    return {"darkest": pixels.amin(1), "lightest": pixels.amax(1)}


def whole_range(sources: Tensor) -> Targets:
    """Black and white in place of `pixel_range`, for a stimulus that must not know even its source's range."""
    return {"darkest": sources.new_zeros(len(sources)), "lightest": sources.new_ones(len(sources))}


def bounds(targets: Targets) -> tuple[Tensor, Tensor]:
    """The lower and the upper bound of a descent, each (batch,)."""
    return targets["darkest"], targets["lightest"]


def wide_bounds(targets: Targets) -> tuple[Tensor, Tensor]:
    """Bounds so wide that no pixel meets them. They are finite, as the optimizer sizes its first step by them."""
    low, high = bounds(targets)
    margin = 5 * (high - low)
    return low - margin, high + margin


def per_image(values: Tensor) -> Tensor:
    """Reshapes (batch,) to (batch, 1, 1, 1), which broadcasts over images."""
    return values.view(-1, 1, 1, 1)
