"""A setting is a model with a value for each of its parameters.

Each model subclasses `Setting` in `models/NAME/setting.py`. The subclass has all that can be said of the model without
computing: its parameters, sizes, files, costs and methods text. No setting imports PyTorch or NumPy, so planning is
instant. The computing is done by a `Model`; `api.py` tells how to add one.

To add a parameter to a model:

1. Declare it in the model's setting. The manifest, `factory.synthesize` and `factory models` then know it.

       start_contrast: float = parameter(0.1, "The SD of the starting noise", between=(0, 1), formerly=0.1)

   `formerly` is the value at which the model does what it did before. That value stays out of the ids, so finished
   studies stay finished. A default that differs from it changes the model, and needs a new `revision`.
2. Use it in the model, as `self.setting.start_contrast`.
3. If it does not go with some values of other parameters, refuse those in `check`.
4. Describe it in docs/models.md. The methods text lists it by its name, unless `sets/methods/` has a phrase for it.
   Check that `aim`, `method_sentences` and `departures` stay true for each of its values.

To change what a model produces, or a default: raise its `revision`, add a `Change` to its `changes`, and run
`python -m tests.golden`. A revision rises only once between releases: if the present one is not yet in
tests/data/golden/released.json, keep it, and give the `Change` that number.
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import Field, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple, Self

from factory.errors import BadInput, Problems, unknown
from factory.synthesis.settings.parameters import Size, parameter, read_number, read_value

MIN_SIDE = 16
MAX_SIDE = 4096
FLAT_SD = 0.5  # of 255; rounding to 8 bits leaves next to nothing of a picture with a lower SD
BACKGROUND = 130  # the gray level around an object, of 255
LUMINANCE = (0.2125, 0.7154, 0.0721)  # the weights of red, green and blue, as in skimage.color.rgb2gray

_SCORING_SECONDS_PER_MEGAPIXEL = 1  # this includes storing the image
_SECONDS_PER_STIMULUS = 0.03  # however small it is

# The SHA-256 and the path of each file that the user gave, by the parameter that names it.
UserFiles = Mapping[str, tuple[str, Path | None]]


class Preparation(NamedTuple):
    """How a source becomes the frame that a model analyzes. Gray levels are 0..255."""

    method: str  # the value of the parameter `prepare`
    size: Size | None  # None keeps the source's own
    color: bool = False
    linear: bool = False  # whether sRGB is decoded to light
    source_mean: float | None = None
    source_sd: float | None = None
    room_for_noise: bool = False  # whether Gaussian noise with the frame's mean and SD must fit without clipping
    object_size: float = 0.8
    object_mean: float | None = None
    object_sd: float | None = None
    eccentricity: float | None = None  # of a pair of objects beside a fixation cross, as a share of the width


class Change(NamedTuple):
    """Something that a revision of a model does differently from the one before."""

    revision: int
    what: str  # shown to users whose study was made by an earlier revision
    defaults_before: Mapping[str, object] = {}  # the old defaults, by which an old manifest is still understood
    added: tuple[str, ...] = ()  # new parameters; `defaults_before` has the value that gives the old behavior


class ModelFile(NamedTuple):
    """A file that a model needs. Its hash enters the id, and the driver converts it and sends it to the workers.

    The file is the first of `given`, `built_in` and `repository` that is set. `convert` names a function that takes an
    `api.Conversion`, and returns tensors or raises `BadInput`. The model finds those tensors in `context.weights`.
    """

    parameter: str  # the parameter by which users give a file of their own
    name: str  # in the cache, and in messages
    convert: str = ""  # "module:function"
    given: str | None = None  # the user's path, from the manifest's folder
    built_in: Path | None = None
    repository: str | None = None  # on Hugging Face
    way_out: str = ""  # the advice to give if the repository cannot be reached
    form: str = "1"  # tells different conversions of one file apart in the cache
    picture: tuple[Preparation, float | None] | None = None  # for a picture: its preparation and its value of white


class Provenance(NamedTuple):
    """What the methods text knows of a variant's stimuli, beyond their setting."""

    hashes: Sequence[str]  # of the model's files, in the order of `Setting.files`
    is_current: bool  # whether the stimuli are of the model's present revision
    quote: Callable[[object], str]  # escapes text that a user wrote, such as a file's name


@dataclass(frozen=True, kw_only=True)
class Setting:
    """A model with a value for each of its parameters.

    A subclass sets the class variables that have no default, and writes `bytes_per_pixel` and `seconds_per_megapixel`.
    The rest is optional. Settings are assembled from several bases, so an override should build on `super()`.
    """

    model: ClassVar[str]  # the name in a manifest
    summary: ClassVar[str]  # one line for `factory models`; the methods text has it too, unless `aim` is written
    kind: ClassVar[Literal["texture", "texform", "metamer", "control"]]
    implementation: ClassVar[str]  # "module:Class" of the `Model`, which is imported only where images are made
    revision: ClassVar[int] = 1
    changes: ClassVar[tuple[Change, ...]] = ()  # at least one for each revision after the first
    runs_users_code: ClassVar[bool] = False  # if so, it takes any keys, and is built and tried at planning
    papers: ClassVar[tuple[str, ...]] = ()  # references, from papers.py
    departures: ClassVar[tuple[str, ...]]  # a sentence for each way in which the model departs from those papers

    size: Size | None = parameter(Size(256, 256), "Pixels, as one side or as height x width")
    prepare: str = parameter("texture", "How the source is prepared", choices=("texture", "object", "none"))
    match: str = parameter(
        "histogram", "What is matched to the original at the end", choices=("histogram", "contrast", "none")
    )
    color: bool = parameter(False, "Whether the stimulus and its original are RGB", formerly=False)
    linear: bool = parameter(False, "Whether the source is decoded from sRGB to light first", formerly=False)
    white: float | None = parameter(
        None,
        "The value of white in files of over 8 bits, such as 4095 for a 12-bit camera",
        read=read_number,
        between=(1, 2**32),
        formerly=None,
    )

    # Reading and checking

    @classmethod
    def parameters(cls) -> dict[str, Field[Any]]:
        """The fields that were declared with `parameter`, by name."""
        return {declared.name: declared for declared in fields(cls) if declared.metadata}

    @classmethod
    def read(cls, given: Mapping[str, object]) -> Self:
        """Builds a checked setting from a manifest's or a caller's values, and reports all bad values together.

        A model overrides this where one parameter's default depends on another's value.
        """
        parameters = cls.parameters()
        problems = Problems()
        values = {}
        for name, value in given.items():
            if name not in parameters:
                problems.add(unknown(f"{cls.model} parameter", name, parameters))
            elif name == "size" and value is None:
                continue  # a size of null counts as not given
            else:
                with problems.collect(name):
                    values[name] = read_value(parameters[name], value)
        problems.raise_any()

        if values.get("prepare") == "none":
            values.setdefault("size", None)  # each source keeps its own size
        setting = cls(**values)
        setting.check()
        return setting

    def check(self) -> None:
        """Raises `BadInput` for values that do not go together."""
        if self.size:
            self.check_size(self.size)

    def check_size(self, size: Size) -> None:
        """Raises `BadInput` for a size that the model cannot take, and names the nearest ones that it can."""
        if max(size) > MAX_SIDE:
            raise BadInput(f"size {size} is over the limit of {MAX_SIDE} px a side")
        shortest, step = self.size_rule()
        if all(side >= shortest and side % step == 0 for side in size):
            return

        rule = f"at least {shortest} px"
        if step > 1:
            rule += f" and multiples of {step}"
        smaller = Size(*(max(shortest, step * math.floor(side / step)) for side in size))
        larger = Size(*(max(shortest, step * math.ceil(side / step)) for side in size))
        nearest = str(smaller) if smaller == larger else f"{smaller} or {larger}"
        raise BadInput(f"{self.model} cannot take size {size}: sides must be {rule}; use {nearest}")

    def size_rule(self) -> tuple[int, int]:
        """The shortest side in pixels, and the number that each side must be a multiple of."""
        return MIN_SIDE, 1

    def remarks(self, frame: Size) -> list[str]:
        """Warnings that a user should read before any work is done with frames of this size."""
        return []

    # Values, ids and revisions

    def named_values(self) -> dict[str, Any]:
        """The value of every parameter, by name."""
        return {name: getattr(self, name) for name in self.parameters()}

    def values(self, revision: int | None = None) -> dict[str, Any]:
        """The values that enter a stimulus's id and the catalog's `params`, now or at an earlier revision.

        A parameter that was added later is left out while it has the value that gives the old behavior.
        """
        former_values = {name: declared.metadata["formerly"] for name, declared in self.parameters().items()}
        for change in self._changes_after(revision):
            for name in change.added:
                former_values[name] = change.defaults_before[name]

        values = {}
        for name, value in self.named_values().items():
            if name in former_values and value == former_values[name]:
                continue
            values[name] = str(value) if isinstance(value, Size) else value
        return values

    @classmethod
    def defaults(cls, revision: int | None = None) -> dict[str, Any]:
        """The default of every parameter, now or at an earlier revision."""
        defaults = {name: declared.default for name, declared in cls.parameters().items()}
        newest_first = sorted(cls._changes_after(revision), key=lambda change: change.revision, reverse=True)
        for change in newest_first:
            defaults |= change.defaults_before
        return defaults

    @classmethod
    def _changes_after(cls, revision: int | None) -> list[Change]:
        if not revision:
            return []
        return [change for change in cls.changes if change.revision > revision]

    def as_meant_at(self, revision: int, given: Collection[str]) -> Self:
        """The setting that the same manifest gave at an earlier revision. `given` names the parameters that it sets."""
        present_defaults = self.defaults()
        old_defaults = {}
        for name, default in self.defaults(revision).items():
            if name not in given and default != present_defaults[name]:
                old_defaults[name] = default
        return replace(self, **old_defaults)

    def as_entry(self, paths: Mapping[str, str]) -> dict[str, Any]:
        """The lines of a manifest that give this setting. `paths` has the user's files, by parameter."""
        null_if_left_out = {name for name, declared in self.parameters().items() if declared.default is None}
        null_if_left_out.add("size")  # a size is null only under prepare: none, where that is its default
        entry = {}
        for name, value in self.values().items():
            if value is None and name in null_if_left_out:
                continue
            entry[name] = value
        entry.update(paths)
        return entry

    # Files

    def files(self) -> tuple[ModelFile, ...]:
        """The weights, pictures or code that the model needs, in the order in which they are converted."""
        return ()

    def without_paths(self, user_files: UserFiles) -> Self:
        """The setting with each path replaced by the file's hash, so that moving a file changes no id."""
        hashes: dict[str, Any] = {name: f"sha256:{sha256}" for name, (sha256, _) in user_files.items()}
        return replace(self, **hashes)

    # Frames. A frame is the whole image that a model works on, and the stimulus may be a crop of it.

    def preparation(self) -> Preparation:
        return Preparation(self.prepare, self.size, color=self.color, linear=self.linear)

    @property
    def channels(self) -> int:
        return 3 if self.color else 1

    def output_frame(self, frame: Size) -> Size:
        """The size at which a stimulus is synthesized, given the size at which its source is analyzed."""
        return frame

    def crop(self, frame: Size) -> tuple[slice, slice]:
        """The rows and columns of the frame that become the stimulus."""
        return slice(0, frame.height), slice(0, frame.width)

    # Costs

    def bytes_per_pixel(self) -> int:
        """The working memory for each pixel of one stimulus. Round it up, as it limits a GPU's batches."""
        raise NotImplementedError

    def seconds_per_megapixel(self) -> float:
        """A rough cost on one CPU core, which sizes the first batch and weights the progress display."""
        raise NotImplementedError

    def memory(self, frame: Size) -> int:
        """The estimated bytes that one stimulus needs."""
        return self.bytes_per_pixel() * self._pixel_count(frame)

    def seconds(self, frame: Size) -> float:
        """The estimated time in which one CPU core makes, scores and stores one stimulus."""
        per_megapixel = self.seconds_per_megapixel() + _SCORING_SECONDS_PER_MEGAPIXEL
        return per_megapixel * self._pixel_count(frame) / 1e6 + _SECONDS_PER_STIMULUS

    def _pixel_count(self, frame: Size) -> int:
        output = self.output_frame(frame)
        return max(frame.height * frame.width, output.height * output.width)

    # The methods text

    def aim(self) -> str:
        """A sentence on what the model does, without its full stop."""
        return self.summary

    def methods_values(self) -> dict[str, Any]:
        """The values that the methods text lists. A model gives None for one that has no effect."""
        return self.named_values()

    def method_sentences(self, provenance: Provenance) -> list[str]:
        """Whole sentences on whatever else a reader must know of this setting."""
        return []

    def palette(self, provenance: Provenance) -> str:
        """The words for the image whose histogram or contrast a stimulus gets under `match`."""
        return "its original"

    def departure_conditions(self) -> dict[str, bool]:
        """For each of the `departures` that depends on the parameters, whether it applies to this setting."""
        return {}

    def departures_made(self) -> list[str]:
        """The `departures` that apply to this setting."""
        conditions = self.departure_conditions()
        return [departure for departure in self.departures if conditions.get(departure, True)]


def redefault(owner: type[Setting], name: str, default: Any) -> Any:
    """Declares the inherited parameter `name` of `owner` again, with another default."""
    return field(default=default, metadata=owner.parameters()[name].metadata)
