"""One level's windows, as the pooling takes them."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from factory.synthesis.pyramid.windows import Window
from factory.synthesis.settings.parameters import Size

if TYPE_CHECKING:
    from factory.synthesis.pyramid.strips import Strips

_COLUMNS = 16  # a crop starts at a multiple of this, as the FFT kernel takes so many at once


@dataclass
class WindowedGrid:
    grid: Size
    windows: list[Window]
    periods: list[tuple[int, int]]  # after which each window's rows and columns wrap around in its lags
    _strips: dict[int, "Strips"] = field(default_factory=dict, init=False, repr=False)

    def cropped(self) -> tuple[range, "WindowedGrid"]:
        """The columns that the windows cover, and the same windows on only those."""
        first = min(window.left for window in self.windows) // _COLUMNS * _COLUMNS
        end = max(window.area[1].stop for window in self.windows)
        columns = range(first, min(end + -end % _COLUMNS, self.grid.width))
        if len(columns) == self.grid.width:
            return columns, self
        moved = [window._replace(left=window.left - first) for window in self.windows]
        return columns, WindowedGrid(Size(self.grid.height, len(columns)), moved, self.periods)

    def strips(self, reach: int) -> "Strips":
        """Kept here, so that all the sheets on this level share them."""
        from factory.synthesis.pyramid.strips import cut

        if reach not in self._strips:
            self._strips[reach] = cut(self.windows, self.periods, self.grid, reach)
        return self._strips[reach]
