"""What a model keeps of its sources."""

from torch import Tensor

Targets = dict[str, Tensor]  # the batch is each tensor's first axis, so several sources' targets can be joined


def pixel_range(sources: Tensor) -> Targets:
    return {"darkest": sources.flatten(1).amin(1), "lightest": sources.flatten(1).amax(1)}


def bounds(targets: Targets) -> tuple[Tensor, Tensor]:
    return targets["darkest"], targets["lightest"]


def per_image(values: Tensor) -> Tensor:
    """One value for each member of a batch, in a shape that broadcasts over its image."""
    return values.view(-1, 1, 1, 1)
