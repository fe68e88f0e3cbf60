"""Puts numbers, lists and users' text into the words of a sentence."""

import re
from collections.abc import Iterable
from decimal import Decimal

from factory.synthesis.settings.parameters import Size
from factory.wording import counted


def code(text: object) -> str:
    """Quotes a user's text as Markdown code, so that nothing in it is taken for markup."""
    words = " ".join(str(text).split())
    if "`" not in words:
        return f"`{words}`"
    longest_run = max(len(run) for run in re.findall("`+", words))
    fence = "`" * (longest_run + 1)
    return f"{fence} {words} {fence}"


def listed(items: Iterable[str], conjunction: str = "and") -> str:
    """Joins the distinct items, as in "a, b and c"."""
    *others, last = dict.fromkeys(items)
    if not others:
        return last
    return f"{', '.join(others)} {conjunction} {last}"


def stimuli(count: int) -> str:
    return counted(count, "stimulus", "stimuli")


def spanned(values: Iterable[float]) -> str:
    """Gives the range of the values, as in "3 to 7", or one number if all are equal."""
    values = list(values)
    low = _without_exponent(min(values))
    high = _without_exponent(max(values))
    return low if low == high else f"{low} to {high}"


def _without_exponent(number: float) -> str:
    return f"{Decimal(str(number)).normalize():,f}"


def pixels(sizes: Iterable[Size]) -> str:
    """Lists up to three sizes of image, and gives the range of any more."""
    sizes = sorted(set(sizes))
    if len(sizes) > 3:
        heights = spanned(size.height for size in sizes)
        widths = spanned(size.width for size in sizes)
        return f"{heights} px in height and {widths} px in width"
    text = listed((f"{size.height} × {size.width}" for size in sizes), "or")
    if all(size.height == size.width for size in sizes):
        return f"{text} px"
    return f"{text} px (height × width)"
