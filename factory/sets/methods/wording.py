"""Numbers, lists and users' text, as a sentence has them."""

import re
from collections.abc import Iterable
from decimal import Decimal

from factory.synthesis.settings.parameters import Size


def code(text: object) -> str:
    """Users' text stays text in Markdown."""
    words = " ".join(str(text).split())
    fence = "`" * (1 + max(map(len, re.findall("`+", words)), default=0))
    return f"{fence} {words} {fence}" if "`" in words else f"`{words}`"


def listed(items: Iterable[str], conjunction: str = "and") -> str:
    *others, last = dict.fromkeys(items)
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def counted(count: int, one: str, many: str) -> str:
    return f"{count:,} {one if count == 1 else many}"


def stimuli(count: int) -> str:
    return counted(count, "stimulus", "stimuli")


def spanned(values: Iterable[float]) -> str:
    values = list(values)
    ends = (f"{Decimal(str(end)).normalize():,f}" for end in (min(values), max(values)))  # never with an exponent
    return " to ".join(dict.fromkeys(ends))


def pixels(sizes: Iterable[Size]) -> str:
    sizes = sorted(set(sizes))
    if len(sizes) > 3:
        heights, widths = zip(*sizes, strict=True)
        return f"{spanned(heights)} px in height and {spanned(widths)} px in width"
    text = listed((f"{size.height} × {size.width}" for size in sizes), "or")
    return f"{text} px" if all(size.height == size.width for size in sizes) else f"{text} px (height × width)"
