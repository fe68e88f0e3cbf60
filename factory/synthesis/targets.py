"""What a model keeps of its sources."""

from torch import Tensor

Targets = dict[str, Tensor]  # the batch is each tensor's first axis, so several sources' targets can be joined


def pixel_range(sources: Tensor) -> Targets:
    return {"darkest": sources.flatten(1).amin(1), "lightest": sources.flatten(1).amax(1)}


def whole_range(sources: Tensor) -> Targets:
    """For a stimulus that is not even to know its source's darkest and lightest pixel."""
    return {"darkest": sources.new_zeros(len(sources)), "lightest": sources.new_ones(len(sources))}


def bounds(targets: Targets) -> tuple[Tensor, Tensor]:
    return targets["darkest"], targets["lightest"]


def out_of_reach(targets: Targets) -> tuple[Tensor, Tensor]:
    """Bounds for a descent that is to have none."""
    low, high = bounds(targets)
    return low - 5 * (high - low), high + 5 * (high - low)


def per_image(values: Tensor) -> Tensor:
    """One value for each member of a batch, in a shape that broadcasts over its image."""
    return values.view(-1, 1, 1, 1)
