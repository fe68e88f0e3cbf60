"""Typed parameters, and how their values are read."""

import math
import re
from dataclasses import MISSING, Field, field
from typing import Any, NamedTuple

from factory.errors import BadInput, unknown


class Size(NamedTuple):
    height: int
    width: int

    def __str__(self) -> str:
        return f"{self.height}x{self.width}"


class Unquoted(str):
    """Text that a manifest gave without quotes, and that may therefore stand for a number."""


def read_integer(text: str) -> int:
    number = read_number(text)
    if not number.is_integer():
        raise BadInput(f"{text!r} is not a whole number")
    return int(text) if text.isdigit() else int(number)


def read_number(text: str) -> float:
    if not re.fullmatch(r"[+-]?(\d[\d_]{0,30}\.?\d{0,30}|\.\d{1,30})([eE][+-]?\d{1,2})?", text, re.ASCII):
        raise BadInput(f"{text!r} is not a number; write it like 1000, 0.5 or 1e5")
    try:
        return float(text) + 0.0  # -0.0 and 0.0 are one setting
    except ValueError:
        raise BadInput(f"{text!r} is not a number") from None


def read_boolean(text: str) -> bool:
    words = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)
    if text.lower() not in words:
        raise BadInput(f"{text!r} is neither true nor false")
    return words[text.lower()]


def read_level(text: str) -> float | None:
    return None if text.lower() in ("keep", "none", "null") else read_number(text)


def read_size(text: str) -> Size:
    match = re.fullmatch(r"(\d{1,9})(?:\.0*)?(?:\s*[xX×]\s*(\d{1,9}))?(?:\s*px)?", text)
    if not match:
        raise BadInput(f"{text!r} is not a size; write 256, or height x width as 128x192")
    return Size(int(match[1]), int(match[2] or match[1]))


def parameter(
    default: Any,
    meaning: str,
    *,
    read: Any = None,
    choices: tuple[str, ...] = (),
    between: tuple[float, float] = (-math.inf, math.inf),
    formerly: Any = MISSING,
) -> Any:
    """Declare a parameter. One added after a release names, as `formerly`, the value that gives the old behavior."""
    read = read or {bool: read_boolean, int: read_integer, float: read_number, Size: read_size}.get(type(default), str)
    about = {"meaning": meaning, "read": read, "choices": choices, "between": between, "formerly": formerly}
    return field(default=default, metadata=about)


def read_value(declared: Field[Any], value: object) -> Any:
    """The parameter's type decides how a value is read, whether it comes from YAML, JSON or Python."""
    about = declared.metadata
    text = "x".join(map(str, value)) if isinstance(value, tuple) else str(value).strip()
    if value is None and declared.default is None:
        return None
    if about["choices"]:
        if text.lower() not in about["choices"]:
            raise BadInput(unknown("value", text, about["choices"]))
        return text.lower()
    typed = about["read"](text)
    low, high = about["between"]
    if isinstance(typed, int | float) and not low <= typed <= high:
        raise BadInput(f"{text} is out of range; it must be from {low:g} to {high:g}")
    return typed
