"""Refuses a module whose metamers would mean nothing."""

from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

from factory.errors import BadInput
from factory.synthesis.models.custom.loading import blaming

Respond = Callable[[Tensor], dict[str, Tensor]]
_REPEATED, _RESHAPED = 1e-6, 1e-3  # relative errors; another batch size may take another order of sums


def _differ(first: dict[str, Tensor], second: dict[str, Tensor], tolerance: float) -> bool:
    """In their responses to the first image."""
    return first.keys() != second.keys() or any(
        one.shape[1:] != second[name].shape[1:] or (one[0] - second[name][0]).norm() > tolerance * one[0].norm()
        for name, one in first.items()
    )


def vet(respond: Respond, shape: tuple[int, ...], location: Path | None) -> None:
    image, other, third = torch.rand(3, 1, *shape, generator=torch.Generator().manual_seed(0))
    pair = torch.cat([0.25 + image / 2, other / 4])
    with blaming(f"the module cannot take images of shape {tuple(pair.shape)}", location), torch.no_grad():
        first, again = respond(pair), respond(pair)
        beside_another, alone = respond(torch.cat([pair[:1], third])), respond(pair[:1])
    if not all(response.isfinite().all() for response in first.values()):
        raise BadInput("the module's response to noise is not finite (NaN); guard its divisions, roots and logarithms")
    if _differ(first, again, _REPEATED):
        raise BadInput("the module is not deterministic: one image got two responses; take out its noise or its memory")
    if _differ(first, beside_another, _REPEATED) or _differ(first, alone, _RESHAPED):
        raise BadInput("the module mixes the batch: an image's response depends on the others; do not sum over axis 0")

    with blaming("the module is not differentiable", location), torch.enable_grad():
        for name, response in respond(pair.requires_grad_()).items():
            pull = torch.randn(response.shape, generator=torch.Generator().manual_seed(0)).to(response)
            gradient = None
            if response.requires_grad:
                (gradient,) = torch.autograd.grad(response, pair, pull, retain_graph=True, allow_unused=True)
            if gradient is None or not gradient.any():
                raise BadInput(
                    f"the module is not differentiable: no gradient comes back from its {name!r}; look for detach, "
                    "no_grad, NumPy, rounding or a threshold"
                )
            if not gradient.isfinite().all():
                raise BadInput("the module is not differentiable: its gradient is not finite, as for the root of 0")
