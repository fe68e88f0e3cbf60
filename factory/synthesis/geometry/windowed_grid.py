"""One level's grid with its windows, as the pooling takes them."""

from dataclasses import dataclass

from factory.synthesis.geometry.windows import Window
from factory.synthesis.settings.parameters import Size

_COLUMNS_AT_ONCE = 16  # The FFT kernel takes so many, so a crop starts at a multiple of this.


def box_size(window: Window, grid: Size) -> Size:
    """The authors' software takes autocorrelations circularly, within a square whose side is a power of 2."""
    longest = max(2, *window.weights.shape)
    side = 1 << (longest - 1).bit_length()
    return Size(min(side, grid.height), min(side, grid.width))


@dataclass(eq=False)
class WindowedGrid:
    grid: Size
    windows: list[Window]
    periods: list[Size]  # A window's lags wrap around after so many rows and columns.

    @classmethod
    def with_boxes(cls, grid: Size, windows: list[Window]) -> "WindowedGrid":
        return cls(grid, windows, [box_size(window, grid) for window in windows])

    def covered_columns(self) -> range:
        """Those that hold any window, rounded outwards for the FFT kernel."""
        first = min(window.left for window in self.windows)
        end = max(window.left + window.weights.shape[1] for window in self.windows)
        first -= first % _COLUMNS_AT_ONCE
        end += -end % _COLUMNS_AT_ONCE
        return range(first, min(end, self.grid.width))

    def cropped(self, columns: range) -> "WindowedGrid":
        """The same windows, on a grid that has only these columns."""
        if len(columns) == self.grid.width:
            return self
        moved = [window._replace(left=window.left - columns.start) for window in self.windows]
        return WindowedGrid(Size(self.grid.height, len(columns)), moved, self.periods)
