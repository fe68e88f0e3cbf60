"""Draws labeled pictures side by side, pixel for pixel."""

import io
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont, PngImagePlugin

# A tile is a label and an image in 0..1, of (height, width) or (height, width, 3). Without an image, it is only text.
Tile = tuple[str, NDArray[np.float64] | None]

MAKER = "stimulus-factory"  # stored in the PNG file, so that a sheet can be told from a user's own picture

# All lengths are in pixels.
_GAP = 8
_GAP_BELOW_LABEL = 2
_FONT_SIZE = 13
_LINE_HEIGHT = 16
_LETTER_WIDTH = 7
_MIN_TILE_WIDTH = 160
_TEXT_TILE_WIDTH = 256
_MAX_ROW_WIDTH = 2000


@dataclass(frozen=True)
class _Cell:
    """A tile with its label broken into lines."""

    lines: list[str]
    image: NDArray[np.float64] | None
    width: int

    @classmethod
    def of(cls, tile: Tile) -> _Cell:
        label, image = tile
        width = _TEXT_TILE_WIDTH if image is None else max(_MIN_TILE_WIDTH, image.shape[1])
        return cls(textwrap.wrap(label, width // _LETTER_WIDTH), image, width)

    @property
    def label_height(self) -> int:
        return _LINE_HEIGHT * len(self.lines)


def sheet_png(rows: Sequence[Sequence[Tile]]) -> bytes:
    """Returns a PNG file with the tiles in rows. A row that is too wide goes on below."""
    wrapped_rows = []
    for row in rows:
        wrapped_rows += _wrapped([_Cell.of(tile) for tile in row])
    width = _GAP + max(_row_width(row) for row in wrapped_rows)
    height = _GAP + sum(_row_height(row) for row in wrapped_rows)

    sheet = Image.new("RGB", (width, height), "white")
    top = _GAP
    for cells in wrapped_rows:
        _draw_row(sheet, cells, top)
        top += _row_height(cells)

    metadata = PngImagePlugin.PngInfo()
    metadata.add_text("Software", MAKER)
    file = io.BytesIO()
    sheet.save(file, "PNG", pnginfo=metadata, compress_level=3)
    return file.getvalue()


def _wrapped(cells: Sequence[_Cell]) -> list[list[_Cell]]:
    rows: list[list[_Cell]] = [[]]
    for cell in cells:
        if rows[-1] and _row_width([*rows[-1], cell]) > _MAX_ROW_WIDTH:
            rows.append([])
        rows[-1].append(cell)
    return rows


def _row_width(row: Sequence[_Cell]) -> int:
    return sum(cell.width + _GAP for cell in row)


def _image_offset(row: Sequence[_Cell]) -> int:
    """All images of a row start at one height, below the longest of their labels."""
    label_heights = [cell.label_height for cell in row if cell.image is not None]
    return max(label_heights, default=0) + _GAP_BELOW_LABEL


def _row_height(row: Sequence[_Cell]) -> int:
    image_offset = _image_offset(row)
    heights = [cell.label_height if cell.image is None else image_offset + len(cell.image) for cell in row]
    return max(heights) + _GAP


def _draw_row(sheet: Image.Image, row: Sequence[_Cell], top: int) -> None:
    pen = ImageDraw.Draw(sheet)
    font = ImageFont.load_default(_FONT_SIZE)
    left = _GAP
    for cell in row:
        for index, line in enumerate(cell.lines):
            pen.text((left, top + _LINE_HEIGHT * index), line, "black", font)
        if cell.image is not None:
            pixels = np.rint(255 * cell.image).astype(np.uint8)
            sheet.paste(Image.fromarray(pixels), (left, top + _image_offset(row)))
        left += cell.width + _GAP
