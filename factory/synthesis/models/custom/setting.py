"""Names a lab's code and its arguments. Nothing here runs that code, as commands that only read come here too."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

from factory.errors import BadInput
from factory.synthesis.optimized import Optimized
from factory.synthesis.settings.base import ModelFile, Provenance, Setting, redefault, truer_rows
from factory.synthesis.settings.parameters import Unquoted, parameter

_WORDS = {"true": True, "false": False, "null": None, "none": None}


def _read_code(text: str) -> str:
    place, _, function = text.rpartition(":")
    is_place = place.lower().endswith(".py") or all(part.isidentifier() for part in place.split("."))
    if not (is_place and function.isidentifier()):
        raise BadInput(f"{text!r} names no function; write it like mylab.py:build, or mylab.models:build if installed")
    return text


def _argument(name: str, value: object) -> object:
    """From a manifest, only what can be nothing else is a number: `010` and `1_000` stay text."""
    if isinstance(value, Unquoted):
        if re.fullmatch(r"[+-]?(0|[1-9]\d{0,30})", value, re.ASCII):
            return int(value)
        if re.fullmatch(r"[+-]?((0|[1-9]\d{0,30})(\.\d*)?|\.\d+)([eE][+-]?\d{1,2})?", value, re.ASCII):
            return float(value)
        return _WORDS.get(value.lower(), str(value))
    if value is None or isinstance(value, str | int | float):
        return value
    raise BadInput(f"{name}: must be a number, text, true, false or null, not {type(value).__name__}")


def _installed_file(module: str) -> str:
    """`find_spec` of a dotted name would import, and so run, the packages above it."""
    top, *rest = module.split(".")
    spec = find_spec(top)
    for part in rest:
        inside = spec and spec.submodule_search_locations
        spec = PathFinder.find_spec(part, list(inside)) if inside else None
    if not (spec and spec.has_location and spec.origin):
        raise BadInput(f"no module {module} is installed; for a file, write its name with .py")
    return spec.origin


@dataclass(frozen=True, kw_only=True)
class Custom(Optimized):
    model = "custom"
    summary = "A metamer of the torch.nn.Module that your own function returns; other keys are its arguments"
    kind = "metamer"
    implementation = f"{__package__}.model:CustomModel"
    revision = 2
    changes = (truer_rows(2),)
    runs_users_code = True
    departures = ()

    match: str = redefault(Setting, "match", "none")
    code: str | None = parameter(None, "FILE.py:FUNCTION, or MODULE:FUNCTION; this code is run", read=_read_code)
    arguments: str = "{}"  # as JSON, in which 1, 1.0 and true differ
    location: Path | None = field(default=None, compare=False)  # of the code, on the driver

    @classmethod
    def read(cls, given: Mapping[str, object]) -> Self:
        own = {name: value for name, value in given.items() if name in cls.parameters()}
        others = {name: _argument(name, value) for name, value in given.items() if name not in own}
        return replace(super().read(own), arguments=json.dumps(others, sort_keys=True))

    @property
    def place(self) -> str:
        return (self.code or "").rpartition(":")[0]

    @property
    def function(self) -> str:
        return (self.code or "").rpartition(":")[2]

    @property
    def is_file(self) -> bool:
        return self.place.lower().endswith(".py")

    def named_values(self) -> dict[str, Any]:
        return super().named_values() | json.loads(self.arguments)

    def files(self) -> tuple[ModelFile, ...]:
        if not self.code:
            return ()
        path = self.place if self.is_file else _installed_file(self.place)
        return (ModelFile("code", "code", f"{__package__}.loading:as_tensor", path),)

    def without_paths(self, found: Mapping[str, tuple[str, Path | None]]) -> Self:
        """The file keeps its name, as a source does. So an edit gives new ids, under the same variant."""
        _, path = found["code"]
        return replace(self, code=f"{path.name}:{self.function}" if path and self.is_file else self.code, location=path)

    def as_entry(self, paths: Mapping[str, str]) -> dict[str, Any]:
        return super().as_entry({"code": f"{paths['code']}:{self.function}"} if self.is_file else {})

    def aim(self) -> str:
        return (
            "It minimizes the mean squared difference between a PyTorch module's responses to the stimulus and to the "
            "original, with the module in evaluation mode"
        )

    def method_sentences(self, provenance: Provenance) -> list[str]:
        module = f"The module came from {provenance.quote(self.code)} (SHA-256 {provenance.hashes[0][:12]}…)."
        return [module, *super().method_sentences(provenance)]

    def phrased_values(self) -> dict[str, Any]:
        return super().phrased_values() | {"code": None}

    def bytes_per_pixel(self) -> int:
        return 2000  # nothing is known of the module, so both costs are those of a middling network

    def seconds_per_megapixel(self) -> float:
        return 2.0 * self.iterations


SETTINGS = (Custom,)
