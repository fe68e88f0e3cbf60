"""Declares parameters, and reads their values from text."""

import math
import re
from collections.abc import Callable
from dataclasses import MISSING, Field, field
from typing import Any, NamedTuple

from factory.errors import BadInput, unknown

# Python's `float` would also take "nan", "inf", other scripts' digits and numbers that overflow.
_NUMBER = re.compile(r"[+-]?(\d[\d_]{0,30}\.?\d{0,30}|\.\d{1,30})([eE][+-]?\d{1,2})?", re.ASCII)
# As in 256, 256.0, 256 px or 128x192.
_SIZE = re.compile(r"(?P<height>\d{1,9})(\.0*)?(\s*[xX×]\s*(?P<width>\d{1,9}))?(\s*px)?")

Reader = Callable[[str], Any]  # turns text into a value, or raises `BadInput`


class Size(NamedTuple):
    """The size of an image in pixels."""

    height: int
    width: int

    def __str__(self) -> str:
        return f"{self.height}x{self.width}"


class Unquoted(str):
    """Text that a manifest gave without quotes, and that may therefore stand for a number."""


def parameter(
    default: Any,
    meaning: str,
    *,
    read: Reader | None = None,
    choices: tuple[str, ...] = (),
    between: tuple[float, float] = (-math.inf, math.inf),
    formerly: Any = MISSING,
) -> Any:
    """Declares a field of a `Setting` that users may set. Its value is a scalar, as a list in a manifest is a sweep.

    - `meaning` is the line that `factory models` shows.
    - `read` turns the user's text into the value. The default's type decides by itself, so this is needed only where
      the default is None and the value is not text, or where the text has a form of its own.
    - `choices` lists the words that are allowed, in lower case.
    - `between` has the least and the greatest number that is allowed.
    - `formerly` is for a parameter that is added to a released model. It is the value that gives the old behavior.
    """
    if read is None:
        read = _READERS.get(type(default), str)
    metadata = {"meaning": meaning, "read": read, "choices": choices, "between": between, "formerly": formerly}
    return field(default=default, metadata=metadata)


def read_value(declared: Field[Any], value: object) -> Any:
    """Reads and checks one parameter's value. It goes through text, so YAML, JSON and Python give the same result."""
    if value is None and declared.default is None:
        return None
    text = "x".join(map(str, value)) if isinstance(value, tuple) else str(value).strip()

    choices = declared.metadata["choices"]
    if choices:
        if text.lower() not in choices:
            raise BadInput(unknown("value", text, choices))
        return text.lower()

    typed = declared.metadata["read"](text)
    low, high = declared.metadata["between"]
    if isinstance(typed, int | float) and not low <= typed <= high:
        raise BadInput(f"{text} is out of range; it must be from {low:g} to {high:g}")
    return typed


def read_number(text: str) -> float:
    if not _NUMBER.fullmatch(text):
        raise BadInput(f"{text!r} is not a number; write it like 1000, 0.5 or 1e5")
    try:
        return float(text) + 0.0  # adding zero turns -0.0 into 0.0, so that both give the same id
    except ValueError:  # an underscore is misplaced
        raise BadInput(f"{text!r} is not a number; write it like 1000, 0.5 or 1e5") from None


def read_integer(text: str) -> int:
    number = read_number(text)
    if not number.is_integer():
        raise BadInput(f"{text!r} is not a whole number")
    if text.isdigit():
        return int(text)  # a float would lose the last digits of a long one
    return int(number)


def read_boolean(text: str) -> bool:
    if text.lower() in ("true", "yes", "on", "1"):
        return True
    if text.lower() in ("false", "no", "off", "0"):
        return False
    raise BadInput(f"{text!r} is neither true nor false")


def read_level(text: str) -> float | None:
    """Reads a gray level. None stands for "keep", which leaves the picture's own."""
    if text.lower() in ("keep", "none", "null"):
        return None
    return read_number(text)


def read_size(text: str) -> Size:
    match = _SIZE.fullmatch(text)
    if not match:
        raise BadInput(f"{text!r} is not a size; write 256, or height x width as 128x192")
    height = int(match["height"])
    width = int(match["width"]) if match["width"] else height
    return Size(height, width)


_READERS: dict[type, Reader] = {bool: read_boolean, int: read_integer, float: read_number, Size: read_size}
