"""What every model's declaration is made of: typed parameters, and the ones that all models share."""

import math
import re
from collections.abc import Mapping
from dataclasses import MISSING, Field, dataclass, field, fields
from typing import Any, ClassVar, NamedTuple, Self

from factory.errors import BadInput, Problems, unknown

MIN_SIDE = 16
MAX_SIDE = 4096
BACKGROUND = 130  # the gray level around an object


class Size(NamedTuple):
    height: int
    width: int

    def __str__(self) -> str:
        return f"{self.height}x{self.width}"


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


def redefault(owner: type["Setting"], name: str, default: Any) -> Any:
    """An inherited parameter with another default."""
    return field(default=default, metadata=owner.parameters()[name].metadata)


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


class Preparation(NamedTuple):
    """How a source becomes the frame that a model analyzes. Gray levels are 0..255."""

    method: str
    size: Size | None
    object_size: float = 0.8
    object_mean: float | None = None
    object_sd: float | None = None
    eccentricity: float | None = None  # of a pair of objects beside a fixation cross, as a share of the width


class Change(NamedTuple):
    """Something that a revision of a model does differently from the one before."""

    revision: int
    what: str
    defaults_before: Mapping[str, object] = {}  # by which a manifest of that time is still understood
    added: tuple[str, ...] = ()  # parameters; `defaults_before` has the value that gives the old behavior


@dataclass(frozen=True, kw_only=True)
class Setting:
    """A model with a value for each of its parameters."""

    model: ClassVar[str]
    summary: ClassVar[str]
    implementation: ClassVar[str]  # "module:Class" under `models/`, imported only where images are made
    revision: ClassVar[int] = 2
    changes: ClassVar[tuple[Change, ...]] = (
        Change(2, "objects are cut out more cleanly, and an RGB picture's own color profile is applied"),
    )
    papers: ClassVar[tuple[str, ...]]
    departures: ClassVar[tuple[str, ...]]

    size: Size | None = parameter(Size(256, 256), "Pixels, as one side or as height x width")
    prepare: str = parameter("texture", "How the source is prepared", choices=("texture", "object", "none"))
    match: str = parameter(
        "histogram", "What is matched to the original at the end", choices=("histogram", "contrast", "none")
    )
    white: float | None = parameter(
        None,
        "The value of white in files of over 8 bits, such as 4095 for a 12-bit camera",
        read=read_number,
        between=(1, 2**32),
        formerly=None,
    )

    @classmethod
    def parameters(cls) -> dict[str, Field[Any]]:
        return {declared.name: declared for declared in fields(cls)}

    @classmethod
    def read(cls, given: Mapping[str, object]) -> Self:
        """Check and type the given values, reporting all problems together."""
        problems, declared, values = Problems(), cls.parameters(), {}
        for name, value in given.items():
            if name not in declared:
                problems.add(unknown(f"{cls.model} parameter", name, declared))
            elif not (name == "size" and value is None):
                with problems.collect(name):
                    values[name] = read_value(declared[name], value)
        problems.raise_any()
        if values.get("prepare") == "none":
            values.setdefault("size", None)  # each source keeps its own
        setting = cls(**values)
        setting.check()
        return setting

    def check(self) -> None:
        """Refuse values that do not go together."""
        if self.size:
            self.check_size(self.size)

    def values(self, revision: int | None = None) -> dict[str, Any]:
        """JSON-ready values, now or at an earlier revision. A later parameter at its former value is left out."""
        former = {name: declared.metadata["formerly"] for name, declared in self.parameters().items()}
        for change in self.changes:
            if revision and change.revision > revision:
                former |= {name: change.defaults_before[name] for name in change.added}
        pairs = ((name, getattr(self, name)) for name in former)
        return {
            name: str(value) if isinstance(value, Size) else value for name, value in pairs if value != former[name]
        }

    @classmethod
    def defaults(cls, revision: int | None = None) -> dict[str, Any]:
        """As they are, or as they were at an earlier revision."""
        found = {name: declared.default for name, declared in cls.parameters().items()}
        for change in sorted(cls.changes, key=lambda change: -change.revision):
            if revision and change.revision > revision:
                found |= change.defaults_before
        return found

    def size_rule(self) -> tuple[int, int]:
        """The shortest side, and the number that sides must be a multiple of."""
        return MIN_SIDE, 1

    def check_size(self, size: Size) -> None:
        shortest, step = self.size_rule()
        if max(size) > MAX_SIDE:
            raise BadInput(f"size {size} is over the limit of {MAX_SIDE} px a side")
        if min(size) < shortest or size.height % step or size.width % step:
            below = Size(*(max(shortest, side // step * step) for side in size))
            above = Size(*(max(shortest, -(-side // step) * step) for side in size))
            multiples = f" and multiples of {step}" if step > 1 else ""
            nearest = " or ".join(map(str, dict.fromkeys([below, above])))
            raise BadInput(
                f"{self.model} cannot take size {size}: sides must be at least {shortest} px{multiples}; use {nearest}"
            )

    def preparation(self) -> Preparation:
        return Preparation(self.prepare, self.size)

    def crop(self, frame: Size) -> tuple[slice, slice]:
        """The rows and columns of the frame that become the stimulus."""
        return slice(0, frame.height), slice(0, frame.width)

    def bytes_per_pixel(self) -> int:
        """Working memory for each pixel of one stimulus, rounded up."""
        raise NotImplementedError

    def seconds(self, frame: Size) -> float:
        return self.seconds_per_megapixel() * frame.height * frame.width / 1e6 + 0.05

    def memory(self, frame: Size) -> int:
        return self.bytes_per_pixel() * frame.height * frame.width

    def seconds_per_megapixel(self) -> float:
        """A rough cost on one CPU core, which sizes the first batch and weights the progress display."""
        raise NotImplementedError
