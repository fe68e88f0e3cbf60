"""Refuses a lab's module if its metamers would mean nothing."""

from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

from factory.errors import BadInput
from factory.synthesis.models.custom.loading import reporting_errors

Responses = dict[str, Tensor]
Respond = Callable[[Tensor], Responses]

# These are relative errors. A batch of another size may be summed in another order, and so is allowed more.
_SAME_BATCH_SIZE_TOLERANCE = 1e-6
_OTHER_BATCH_SIZE_TOLERANCE = 1e-3


def vet(respond: Respond, shape: tuple[int, ...], code_file: Path | None) -> None:
    """Tries the module on noise of this (channels, height, width), and raises `BadInput` for the first fault."""
    noises = torch.rand(3, 1, *shape, generator=torch.Generator().manual_seed(0))
    # The three differ in mean and range, so that any normalization over the batch shows.
    image = 0.25 + noises[0] / 2
    dark_neighbor = noises[1] / 4
    other_neighbor = noises[2]
    pair = torch.cat([image, dark_neighbor])

    with reporting_errors(f"the module cannot take images of shape {tuple(pair.shape)}", code_file), torch.no_grad():
        responses = respond(pair)
        repeated = respond(pair)
        beside_another = respond(torch.cat([image, other_neighbor]))
        alone = respond(image)

    if not all(response.isfinite().all() for response in responses.values()):
        raise BadInput("the module's response to noise is not finite (NaN); guard its divisions, roots and logarithms")
    if _differ_for_first_image(responses, repeated, _SAME_BATCH_SIZE_TOLERANCE):
        raise BadInput("the module is not deterministic: one image got two responses; take out its noise or its memory")
    depends_on_neighbor = _differ_for_first_image(responses, beside_another, _SAME_BATCH_SIZE_TOLERANCE)
    depends_on_batch_size = _differ_for_first_image(responses, alone, _OTHER_BATCH_SIZE_TOLERANCE)
    if depends_on_neighbor or depends_on_batch_size:
        raise BadInput("the module mixes the batch: an image's response depends on the others; do not sum over axis 0")

    with reporting_errors("the module is not differentiable", code_file), torch.enable_grad():
        for name, response in respond(pair.requires_grad_()).items():
            _check_gradient(name, response, pair)


def _differ_for_first_image(first: Responses, second: Responses, tolerance: float) -> bool:
    if first.keys() != second.keys():
        return True
    for name in first:
        expected = first[name][0]
        actual = second[name][0]
        if actual.shape != expected.shape or (actual - expected).norm() > tolerance * expected.norm():
            return True
    return False


def _check_gradient(name: str, response: Tensor, images: Tensor) -> None:
    gradient = None
    if response.requires_grad:
        # The weights are random, as the plain sum of a response can be constant.
        weights = torch.randn(response.shape, generator=torch.Generator().manual_seed(0)).to(response)
        (gradient,) = torch.autograd.grad(response, images, weights, retain_graph=True, allow_unused=True)
    if gradient is None or not gradient.any():
        raise BadInput(
            f"the module is not differentiable: no gradient comes back from its {name!r}; look for detach, "
            "no_grad, NumPy, rounding or a threshold"
        )
    if not gradient.isfinite().all():
        raise BadInput("the module is not differentiable: its gradient is not finite, as for the root of 0")
