"""What defines a bank of filters in the frequency domain."""

from collections.abc import Sequence

from torch import Tensor

from factory.synthesis.geometry.atlas import Atlas
from factory.synthesis.settings.parameters import Size


class FilterMasks:
    """Masks for the spectrum of an image on `grid`. Each keeps only the frequencies of its own, coarser grid.

    `stacks` has a real (filter, height, width) tensor for each sheet, in the order of an FFT.
    With a `factor`, the responses are multiplied by it, and have a real and an imaginary part. Without one, the masks
    must be symmetric, and the responses are real.
    With `columns`, each sheet keeps only those columns. They start at a multiple of 16.
    """

    def __init__(
        self,
        grid: Size,
        stacks: Sequence[Tensor],
        factor: complex | None = None,
        columns: Sequence[range] | None = None,
    ) -> None:
        self.grid = grid
        self.stacks = stacks
        self.is_complex = factor is not None
        self.parts = 2 if self.is_complex else 1
        self.factor = 1 + 0j if factor is None else factor
        self.columns = [range(stack.shape[2]) for stack in stacks] if columns is None else columns
        heights = [stack.shape[1] for stack in stacks]
        self.atlas = Atlas([Size(height, len(kept)) for height, kept in zip(heights, self.columns, strict=True)])
