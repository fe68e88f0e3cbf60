"""The whitened principal components of a source's colors, on which the pyramid is built. Gray has only itself.

A synthesis is measured with its source's components. With its own, any colors would look right.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from factory.synthesis.matching.colors import FAINTEST_SD, principal_axes
from factory.synthesis.targets import Targets

_FAINT_SHARE = 0.01  # of the strongest variance


def color_basis(covariances: Tensor) -> Targets:
    """What `Components` needs, given the covariances of the sources' channels."""
    if covariances.shape[1] == 1:
        return {}
    variances, axes = principal_axes(covariances)
    strongest = variances[:, -1:] + 1e-12
    # A component that holds little but rounding, as in a gray picture, must not be magnified.
    is_faint = variances < (_FAINT_SHARE * strongest).clamp_max(FAINTEST_SD**2)
    sds = torch.where(is_faint, strongest, variances).sqrt()[:, None]
    return {"to_components": (axes / sds).mT.float(), "to_colors": (axes * sds).float(), "is_faint": is_faint}


def _mix_channels(matrices: Tensor, images: Tensor) -> Tensor:
    return (matrices.to(images.dtype) @ images.flatten(2)).view(images.shape)


class Components:
    """Converts between colors and components. `basis` is any dict that has what `color_basis` returned."""

    def __init__(self, basis: Targets) -> None:
        self._basis = basis
        self._is_gray = "to_components" not in basis

    def of(self, images: Tensor) -> Tensor:
        if self._is_gray:
            return images
        return _mix_channels(self._basis["to_components"], images)

    def as_colors(self, components: Tensor) -> Tensor:
        if self._is_gray:
            return components
        return _mix_channels(self._basis["to_colors"], components)

    def preconditioner(self, of_components: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
        """Turns a preconditioner for the components into one for the colors."""
        if self._is_gray:
            return of_components

        def of_colors(gradient: Tensor) -> Tensor:
            component_gradient = _mix_channels(self._basis["to_colors"].mT, gradient)
            return self.as_colors(of_components(component_gradient))

        return of_colors

    def floor(self, kind: str, variances: Tensor) -> Tensor | float:
        """A least variance, so that a component or a channel that hardly varies is not matched to its last digit."""
        if kind == "channels":
            return _FAINT_SHARE * variances.amax(2, keepdim=True)
        if self._is_gray:
            return 0
        return torch.where(self._basis["is_faint"][:, None], _FAINT_SHARE, 0)
