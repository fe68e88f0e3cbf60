"""Names a lab's code and its arguments.

Nothing here runs that code, because commands that only read an output use this setting too.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

from factory.errors import BadInput
from factory.synthesis.optimized import Optimized
from factory.synthesis.settings.base import ModelFile, Provenance, Setting, UserFiles, redefault
from factory.synthesis.settings.changes import stricter_checks
from factory.synthesis.settings.parameters import Unquoted, parameter
from factory.synthesis.settings.pictures import WithStartPicture, with_picture_named

# These take only what can be nothing but a number, so `010` and `1_000` stay text.
_INTEGER = re.compile(r"[+-]?(0|[1-9]\d{0,30})", re.ASCII)
_FLOAT = re.compile(r"[+-]?((0|[1-9]\d{0,30})(\.\d*)?|\.\d+)([eE][+-]?\d{1,2})?", re.ASCII)
_KEYWORDS = {"true": True, "false": False, "null": None, "none": None}


def _read_code(text: str) -> str:
    file_or_module, _, function = text.rpartition(":")
    is_file = file_or_module.lower().endswith(".py")
    is_module = all(part.isidentifier() for part in file_or_module.split("."))
    if (is_file or is_module) and function.isidentifier():
        return text
    raise BadInput(f"{text!r} names no function; write it like mylab.py:build, or mylab.models:build if installed")


def _read_argument(name: str, value: object) -> object:
    """An argument for the lab's function. It has no declared type, so a manifest's text is typed by its looks."""
    if isinstance(value, Unquoted):
        if _INTEGER.fullmatch(value):
            return int(value)
        if _FLOAT.fullmatch(value):
            return float(value)
        return _KEYWORDS.get(value.lower(), str(value))
    if value is None or isinstance(value, str | int | float):
        return value
    raise BadInput(f"{name}: must be a number, text, true, false or null, not {type(value).__name__}")


def _find_module(dotted_name: str) -> ModuleSpec | None:
    """Finds an installed module. `find_spec` alone would import, and so run, the packages above it."""
    top_name, *inner_names = dotted_name.split(".")
    spec = find_spec(top_name)
    for name in inner_names:
        if spec is None or not spec.submodule_search_locations:
            return None
        spec = PathFinder.find_spec(name, list(spec.submodule_search_locations))
    return spec


def _file_of_module(dotted_name: str) -> str:
    spec = _find_module(dotted_name)
    if spec is None or not spec.has_location or not spec.origin:
        raise BadInput(f"no module {dotted_name} is installed; for a file, write its name with .py")
    return spec.origin


@dataclass(frozen=True, kw_only=True)
class Custom(WithStartPicture, Optimized):
    model = "custom"
    summary = "A metamer of the torch.nn.Module that your own function returns; other keys are its arguments"
    kind = "metamer"
    implementation = f"{__package__}.model:CustomModel"
    revision = 2
    changes = (stricter_checks(2),)
    runs_users_code = True
    departures = ()

    match: str = redefault(Setting, "match", "none")
    code: str | None = parameter(None, "FILE.py:FUNCTION, or MODULE:FUNCTION; this code is run", read=_read_code)
    # The function's arguments are kept as JSON, which can be hashed and tells 1, 1.0 and true apart.
    arguments: str = "{}"
    location: Path | None = field(default=None, compare=False)  # the code's file on the driver

    @classmethod
    def read(cls, given: Mapping[str, object]) -> Self:
        """Every key that is not a parameter is an argument for the lab's function."""
        parameters = {}
        arguments = {}
        for name, value in given.items():
            if name in cls.parameters():
                parameters[name] = value
            else:
                arguments[name] = _read_argument(name, value)
        return replace(super().read(parameters), arguments=json.dumps(arguments, sort_keys=True))

    @property
    def file_or_module(self) -> str:
        """The part of `code` before the colon."""
        return self.code.rpartition(":")[0] if self.code else ""

    @property
    def function(self) -> str:
        """The part of `code` after the colon."""
        return self.code.rpartition(":")[2] if self.code else ""

    @property
    def is_file(self) -> bool:
        """Whether `code` names a file, and not an installed module."""
        return self.file_or_module.lower().endswith(".py")

    def named_values(self) -> dict[str, Any]:
        return super().named_values() | json.loads(self.arguments)

    def files(self) -> tuple[ModelFile, ...]:
        if not self.code:
            return super().files()
        path = self.file_or_module if self.is_file else _file_of_module(self.file_or_module)
        code = ModelFile(parameter="code", name="code", convert=f"{__package__}.loading:code_as_tensor", given=path)
        return code, *super().files()

    def without_paths(self, user_files: UserFiles) -> Self:
        """The file keeps its name, as a source does. So an edit gives new ids, under the same variant."""
        _, path = user_files["code"]
        setting = replace(with_picture_named(self, "start_from", user_files), location=path)
        if path and self.is_file:
            return replace(setting, code=f"{path.name}:{self.function}")
        return setting

    def as_entry(self, paths: Mapping[str, str]) -> dict[str, Any]:
        entry = super().as_entry({name: path for name, path in paths.items() if name != "code"})
        if self.is_file:
            entry["code"] = f"{paths['code']}:{self.function}"
        return entry

    def aim(self) -> str:
        return (
            "It minimizes the mean squared difference between a PyTorch module's responses to the stimulus and to the "
            "original, with the module in evaluation mode"
        )

    def method_sentences(self, provenance: Provenance) -> list[str]:
        module = f"The module came from {provenance.quote(self.code)} (SHA-256 {provenance.hashes[0][:12]}…)."
        return [module, *super().method_sentences(provenance)]

    def methods_values(self) -> dict[str, Any]:
        return super().methods_values() | {"code": None}  # it has a sentence of its own

    def bytes_per_pixel(self) -> int:
        return 2000  # nothing is known of the module, so both costs are those of a middling network

    def seconds_per_megapixel(self) -> float:
        return 2.0 * self.iterations


SETTINGS = (Custom,)
