"""The whitened principal components of a source's colors, on which the pyramid is built. Gray has only itself.

A synthesis is measured with its source's components. With its own, any colors would look right.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from factory.synthesis.matching.colors import FAINTEST, principal_axes
from factory.synthesis.targets import Targets

_FAINT_SHARE = 0.01  # of the strongest variance


def color_basis(covariances: Tensor) -> Targets:
    """What `Components` needs. One that holds little but rounding, as in a gray picture, is not magnified."""
    if covariances.shape[1] == 1:
        return {}
    variances, axes = principal_axes(covariances)
    strongest = variances[:, -1:] + 1e-12
    is_faint = variances < (_FAINT_SHARE * strongest).clamp_max(FAINTEST**2)
    sds = torch.where(is_faint, strongest, variances).sqrt()[:, None]
    return {"to_components": (axes / sds).mT.float(), "to_colors": (axes * sds).float(), "is_faint": is_faint}


def _mixed(matrices: Tensor, images: Tensor) -> Tensor:
    return (matrices.to(images.dtype) @ images.flatten(2)).view(images.shape)


class Components:
    def __init__(self, basis: Targets) -> None:
        self._basis, self._is_gray = basis, "to_components" not in basis

    def of(self, images: Tensor) -> Tensor:
        return images if self._is_gray else _mixed(self._basis["to_components"], images)

    def as_colors(self, components: Tensor) -> Tensor:
        return components if self._is_gray else _mixed(self._basis["to_colors"], components)

    def preconditioner(self, of_components: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
        if self._is_gray:
            return of_components
        return lambda gradient: self.as_colors(of_components(_mixed(self._basis["to_colors"].mT, gradient)))

    def floor(self, kind: str, variances: Tensor) -> Tensor | float:
        """So that a component or a channel that hardly varies is not matched to its last digit."""
        if kind == "channels":
            return _FAINT_SHARE * variances.amax(2, keepdim=True)
        return 0 if self._is_gray else _FAINT_SHARE * self._basis["is_faint"][:, None]
