"""What a model declares of itself. No declaration imports PyTorch, so planning is instant."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import Field, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple, Self

from factory.errors import BadInput, Problems, unknown
from factory.synthesis.settings.parameters import Size, parameter, read_number, read_value

_SCORING_SECONDS = 1  # for a megapixel, with storing it
MIN_SIDE = 16
MAX_SIDE = 4096
FLAT_SD = 0.5  # of 255; rounding to 8 bits leaves next to nothing of a picture with less
BACKGROUND = 130  # the gray level around an object
LUMINANCE = (0.2125, 0.7154, 0.0721)  # of red, green and blue, as in skimage.color.rgb2gray


class Preparation(NamedTuple):
    """How a source becomes the frame that a model analyzes. Gray levels are 0..255."""

    method: str
    size: Size | None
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
    what: str
    defaults_before: Mapping[str, object] = {}  # by which a manifest of that time is still understood
    added: tuple[str, ...] = ()  # parameters; `defaults_before` has the value that gives the old behavior


CLEANER_SOURCES = Change(2, "objects are cut out more cleanly, and an RGB picture's own color profile is applied")


def truer_rows(revision: int) -> Change:
    """What changed for every model at once. The models were at different revisions."""
    return Change(
        revision,
        "loss_before_matching is measured before any matching, a plain miss is a failure, match: contrast holds after "
        "clipping, and a gray picture's own profile is applied",
    )


class ModelFile(NamedTuple):
    """A file that a model needs. Its hash enters the id, and the driver sends it to the workers, converted.

    `convert` names a function that takes an `api.Conversion`, and returns tensors or raises `BadInput`.
    """

    parameter: str  # by which a user gives a file of their own
    name: str  # in the cache, and in messages
    convert: str = ""  # "module:function"
    given: str | None = None  # a path, from the manifest's folder
    built_in: Path | None = None
    repository: str | None = None  # on Hugging Face, for where there is neither
    way_out: str = ""  # if that cannot be reached
    form: str = "1"  # tells two conversions of one file apart
    picture: tuple[Preparation, float | None] | None = None  # if it is one: how it is prepared, and its white


class Provenance(NamedTuple):
    """What the methods text knows of a variant's stimuli, beyond their setting."""

    hashes: Sequence[str]  # of the model's files
    is_current: bool  # whether they are of the model's present revision
    quote: Callable[[object], str]  # users' own text must go through it


@dataclass(frozen=True, kw_only=True)
class Setting:
    """A model with a value for each of its parameters."""

    model: ClassVar[str]
    summary: ClassVar[str]
    kind: ClassVar[Literal["texture", "texform", "metamer", "control"]]
    implementation: ClassVar[str]  # "module:Class", imported only where images are made
    revision: ClassVar[int] = 1
    changes: ClassVar[tuple[Change, ...]] = ()
    runs_users_code: ClassVar[bool] = False  # it then takes any keys, and is built and tried at planning
    papers: ClassVar[tuple[str, ...]] = ()
    departures: ClassVar[tuple[str, ...]]  # from those papers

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

    @classmethod
    def parameters(cls) -> dict[str, Field[Any]]:
        return {declared.name: declared for declared in fields(cls) if declared.metadata}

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

    def named_values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.parameters()}

    def values(self, revision: int | None = None) -> dict[str, Any]:
        """JSON-ready values, now or at an earlier revision. A later parameter at its former value is left out."""
        former = {name: declared.metadata["formerly"] for name, declared in self.parameters().items()}
        for change in self.changes:
            if revision and change.revision > revision:
                former |= {name: change.defaults_before[name] for name in change.added}
        return {
            name: str(value) if isinstance(value, Size) else value
            for name, value in self.named_values().items()
            if name not in former or value != former[name]
        }

    @classmethod
    def defaults(cls, revision: int | None = None) -> dict[str, Any]:
        """As they are, or as they were at an earlier revision."""
        found = {name: declared.default for name, declared in cls.parameters().items()}
        for change in sorted(cls.changes, key=lambda change: -change.revision):
            if revision and change.revision > revision:
                found |= change.defaults_before
        return found

    def as_meant_at(self, revision: int, given: Collection[str]) -> Self:
        """What the same lines of a manifest meant at an earlier revision. `given` are the parameters that they set."""
        now, then = self.defaults(), self.defaults(revision)
        changed = {name: value for name, value in then.items() if value != now[name] and name not in given}
        return replace(self, **changed)

    def files(self) -> tuple[ModelFile, ...]:
        return ()

    def without_paths(self, found: Mapping[str, tuple[str, Path | None]]) -> Self:
        """So that no path enters an id. `found` has the hash and place of each of the user's files, by parameter."""
        named: dict[str, Any] = {name: f"sha256:{sha256}" for name, (sha256, _) in found.items()}
        return replace(self, **named)

    def as_entry(self, paths: Mapping[str, str]) -> dict[str, Any]:
        """What a manifest must say to mean this. `paths` has the user's files, by parameter."""
        unset = {name for name, declared in self.parameters().items() if declared.default is None} | {"size"}
        return {name: value for name, value in self.values().items() if value is not None or name not in unset} | {
            **paths
        }

    def aim(self) -> str:
        """What the model does, as the methods text says it, without a full stop."""
        return self.summary

    def phrased_values(self) -> dict[str, Any]:
        """The values that the methods text lists."""
        return self.named_values()

    def method_sentences(self, provenance: Provenance) -> list[str]:
        """What else the methods text must say of this setting."""
        return []

    def palette(self, provenance: Provenance) -> str:
        """What `match` matches a stimulus to, as the methods text says it."""
        return "its original"

    def departure_conditions(self) -> dict[str, bool]:
        """For those of the `departures` that depend on the setting, whether this one makes them."""
        return {}

    def departures_made(self) -> list[str]:
        conditions = self.departure_conditions()
        return [departure for departure in self.departures if conditions.get(departure, True)]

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

    def remarks(self, frame: Size) -> list[str]:
        """What a user should know of this setting before any work is done."""
        return []

    def preparation(self) -> Preparation:
        return Preparation(self.prepare, self.size, self.color, self.linear)

    @property
    def channels(self) -> int:
        return 3 if self.color else 1

    def output_frame(self, frame: Size) -> Size:
        """In which a stimulus is synthesized, given the frame in which its source is analyzed."""
        return frame

    def crop(self, frame: Size) -> tuple[slice, slice]:
        """The rows and columns of the frame that become the stimulus."""
        return slice(0, frame.height), slice(0, frame.width)

    def bytes_per_pixel(self) -> int:
        """Working memory for each pixel of one stimulus, rounded up."""
        raise NotImplementedError

    def seconds(self, frame: Size) -> float:
        return (self.seconds_per_megapixel() + _SCORING_SECONDS) * self._pixels(frame) / 1e6 + 0.03

    def memory(self, frame: Size) -> int:
        return self.bytes_per_pixel() * self._pixels(frame)

    def _pixels(self, frame: Size) -> int:
        return max(size.height * size.width for size in (frame, self.output_frame(frame)))

    def seconds_per_megapixel(self) -> float:
        """A rough cost on one CPU core, which sizes the first batch and weights the progress display."""
        raise NotImplementedError


def redefault(owner: type[Setting], name: str, default: Any) -> Any:
    """An inherited parameter with another default."""
    return field(default=default, metadata=owner.parameters()[name].metadata)
