"""Labeled pictures side by side, at their exact pixels."""

import io
import textwrap
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont, PngImagePlugin

Tile = tuple[str, NDArray[np.float64] | None]  # a label, and an image in 0..1 with any colors last

MAKER = "stimulus-factory"
_GAP, _LINE, _LETTER = 8, 16, 7  # pixels
_NARROWEST, _WIDEST_ROW = 160, 2000


def _wrapped(rows: Sequence[Sequence[Tile]]) -> list[list[Tile]]:
    lines: list[list[Tile]] = []
    for row in rows:
        lines.append([])
        for tile in row:
            if lines[-1] and sum(map(_width, [*lines[-1], tile])) > _WIDEST_ROW:
                lines.append([])
            lines[-1].append(tile)
    return lines


def _width(tile: Tile) -> int:
    return max(_NARROWEST, 256 if tile[1] is None else tile[1].shape[1]) + _GAP


def _label(tile: Tile) -> list[str]:
    return textwrap.wrap(tile[0], (_width(tile) - _GAP) // _LETTER)


def sheet_png(rows: Sequence[Sequence[Tile]]) -> bytes:
    """A tile without an image shows only its text."""
    lines, font = _wrapped(rows), ImageFont.load_default(13)
    tops = [_LINE * max((len(_label(tile)) for tile in line if tile[1] is not None), default=0) + 2 for line in lines]
    heights = [
        _GAP + max(_LINE * len(_label(tile)) if tile[1] is None else top + len(tile[1]) for tile in line)
        for line, top in zip(lines, tops, strict=True)
    ]
    sheet = Image.new("RGB", (_GAP + max(sum(map(_width, line)) for line in lines), _GAP + sum(heights)), "white")
    pen, y = ImageDraw.Draw(sheet), _GAP
    for line, top, height in zip(lines, tops, heights, strict=True):
        x = _GAP
        for tile in line:
            for number, text in enumerate(_label(tile)):
                pen.text((x, y + _LINE * number), text, "black", font)
            if tile[1] is not None:
                sheet.paste(Image.fromarray(np.rint(255 * tile[1]).astype(np.uint8)), (x, y + top))
            x += _width(tile)
        y += height
    about = PngImagePlugin.PngInfo()
    about.add_text("Software", MAKER)
    sheet.save(file := io.BytesIO(), "PNG", pnginfo=about, compress_level=3)
    return file.getvalue()
