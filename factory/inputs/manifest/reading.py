"""Reads a manifest and expands its sweeps. No image or weights file is opened here."""

import itertools
import math
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import NamedTuple

from factory.errors import BadInput, Problems, unknown
from factory.inputs.manifest import yaml_tree
from factory.inputs.manifest.yaml_tree import Tree
from factory.machine import IS_WINDOWS
from factory.store.opening import is_s3
from factory.synthesis.devices.kinds import AUTO, Tuning, read_device
from factory.synthesis.registry import MODELS, declaration
from factory.synthesis.settings.base import Setting
from factory.synthesis.settings.parameters import Size, parameter, read_integer, read_value

MAX_SEEDS = 1_000_000
MAX_SEED = 2**53  # what JSON, R and spreadsheets hold exactly
MAX_VARIANTS = 10_000
LONGEST_NAME = 100
TABLE_ENDINGS = (".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".ods")
_KEYS = ("output", "images", "exclude", "models", "seeds", "defaults", "resources")


@dataclass(frozen=True)
class Resources:
    """How the work is done. None of it changes what a stimulus is."""

    workers: int | None = parameter(None, "Worker processes", read=read_integer, between=(1, 10_000))
    device: str = parameter(AUTO, "Where to compute", read=read_device)
    batch_size: int | None = parameter(None, "Most stimuli at once in a worker", read=read_integer, between=(1, 4096))
    gpus_per_worker: float = parameter(1.0, "Below 1, workers share a GPU", between=(0.05, 1))
    worker_patience: float = parameter(600.0, "Seconds without progress before a worker is replaced", between=(1, 1e6))
    store_patience: float = parameter(300.0, "Seconds for which an S3 outage is waited out", between=(0, 600))
    cuda_graphs: bool = parameter(False, "Whether a GPU replays each step as one graph")
    half_precision: bool = parameter(False, "Whether a GPU descends through a network in bfloat16")

    @property
    def tuning(self) -> Tuning:
        return Tuning(self.cuda_graphs, self.half_precision)


class ModelEntry(NamedTuple):
    setting: Setting
    name: str | None
    swept: tuple[str, ...]  # the parameters that tell the variants of one name apart
    given: frozenset[str] = frozenset()  # the rest are defaults, which may have been others in an earlier release


@dataclass(frozen=True)
class Manifest:
    folder: Path
    name: str
    output: str
    images: list[str]
    exclude: list[str]
    entries: list[ModelEntry]
    seeds: Sequence[int]
    resources: Resources
    hints: list[str]  # on what is valid, but may not be meant


def is_picture_name(name: str) -> bool:
    """Pictures that cannot be read count too, so that they are refused by name instead of quietly left out."""
    return bool(re.search(r"(?i)\.(png|jpe?g|jpe|jfif|tiff?|gif|webp|bmp|p[bgpn]m|avif|hei[cf]|jp2|jxl)$", name))


def resolve(location: str, folder: Path) -> str:
    """An s3:// location as it is, or a local one made absolute."""
    if is_s3(location):
        return "s3://" + location[5:].rstrip("/")
    if re.match(r"\w{2,}:/", location):
        raise BadInput(f"{location!r} is neither a local path nor s3://bucket/prefix")
    if not IS_WINDOWS and re.match(r"[A-Za-z]:[\\/]", location):
        raise BadInput(f"{location!r} is on a Windows drive; write the path relative to the manifest")
    return os.path.normpath(folder.absolute() / os.path.expanduser(location.replace("\\", "/")))  # noqa: PTH111


def read_manifest(path: Path, problems: Problems, output: str | None = None) -> Manifest:
    """Returns what could be read, and leaves the rest to `problems`. `output` overrides the manifest's."""
    found = Problems()
    try:
        with path.open("rb") as file:
            data = file.read(yaml_tree.MAX_BYTES + 1)
        if is_picture_name(path.name) or path.name.lower().endswith(TABLE_ENDINGS):
            raise BadInput("is not a manifest; name it under `images` in one, such as `factory init` writes")
        tree = yaml_tree.parse(data, found)
        if not isinstance(tree, dict) or not tree:
            raise BadInput("is not a manifest, which has the keys output, images and models; `factory init` writes one")
    except OSError as error:
        if path.is_dir():
            raise BadInput(f"{path}: is a folder, not a manifest; `factory init` writes one") from None
        raise BadInput(f"{path}: {error.strerror}; `factory init` writes a manifest to start from") from None
    except BadInput as error:
        raise BadInput(f"{path}: {error}") from None

    for key in tree:
        if key not in _KEYS:
            found.add(unknown("key", key, _KEYS))
    folder, location, images, resources = path.absolute().parent, "", [], Resources()
    seeds: Sequence[int] = []
    with found.collect("output"):
        location = resolve(output, Path()) if output else resolve(_text(tree.get("output", "")), folder)
    with found.collect("images"):
        images = [_image_entry(item) for item in _items(tree.get("images", ""))]
    exclude = []
    with found.collect("exclude"):
        exclude = [_image_entry(item) for item in _items(tree["exclude"])] if tree.get("exclude") else []
    with found.collect("seeds"):
        seeds = _seeds(tree.get("seeds", "1"))
    with found.collect("resources"):
        resources = _resources(_mapping(tree.get("resources", "")))
    entries = _entries(tree, found)
    with problems.collect(str(path)):
        found.raise_any()
    return Manifest(folder, path.name, location, images, exclude, entries, seeds, resources, _hints(entries))


def _hints(entries: Sequence[ModelEntry]) -> list[str]:
    sizes: dict[str, dict[Size, None]] = {}
    for entry in entries:
        if "size" in entry.swept and entry.setting.size:
            sizes.setdefault(entry.name or entry.setting.model, {})[entry.setting.size] = None
    pairs = ([size.height for size in some if size.height == size.width] for some in sizes.values() if len(some) == 2)
    return [
        f"size: [{a}, {b}] is a sweep of two square sizes; for one of {a} by {b} px, write size: {a}x{b}"
        for a, b in dict.fromkeys(tuple(pair) for pair in pairs if len(pair) == 2)
    ]


def _text(tree: Tree) -> str:
    if not isinstance(tree, str):
        raise BadInput(f"expected one value, not {str(tree)[:60]}")
    if not tree:
        raise BadInput("is missing or empty")
    return tree


def _items(tree: Tree) -> list[Tree]:
    items = [item for item in (tree if isinstance(tree, list) else [tree]) if item != ""]
    if not items:
        raise BadInput("is missing or empty")
    return items


def _mapping(tree: Tree) -> dict[str, Tree]:
    if tree != "" and not isinstance(tree, dict):
        raise BadInput(f"expected `key: value` pairs, not {str(tree)[:60]!r}")
    return tree if isinstance(tree, dict) else {}


def _image_entry(tree: Tree) -> str:
    return f"sample:{_text(tree['sample'])}" if isinstance(tree, dict) and list(tree) == ["sample"] else _text(tree)


def _seeds(tree: Tree) -> Sequence[int]:
    if not isinstance(tree, list):
        count = read_integer(_text(tree))
        if not 1 <= count <= MAX_SEEDS:
            raise BadInput(f"{count:,} is outside the limit of 1 to {MAX_SEEDS:,}; a number is a count, and [0] a seed")
        return range(count)
    seeds = [read_integer(_text(item)) for item in _items(tree)]
    if min(seeds) < 0 or max(seeds) > MAX_SEED:
        raise BadInput(f"each must be from 0 to {MAX_SEED}")
    if len(set(seeds)) < len(seeds):
        raise BadInput("a seed appears twice; keep one")
    return seeds


def _resources(given: dict[str, Tree]) -> Resources:
    declared, problems, values = {field.name: field for field in fields(Resources)}, Problems(), {}
    for name, value in given.items():
        if name not in declared:
            problems.add(unknown("key", name, declared))
        elif str(value).lower() != "auto":
            with problems.collect(name):
                values[name] = read_value(declared[name], _text(value))
    problems.raise_any()
    return Resources(**values)


def entries_of(names: list[Tree], given: dict[str, Tree]) -> list[ModelEntry]:
    """The sweeps of these models, each with those of the `given` parameters that it has."""
    models = [declaration(_text(name)) for name in names]
    shared = {name: value for name, value in given.items() if any(name in model.parameters() for model in models)}
    problems, entries = Problems(), []
    with problems.collect():
        own = {name: value for name, value in given.items() if name not in shared}
        entries = list(_expand({"model": names, **own}, shared, MAX_VARIANTS, problems, ""))
    problems.raise_any()
    return entries


def _entries(tree: dict[str, Tree], problems: Problems) -> list[ModelEntry]:
    defaults: dict[str, Tree] = {}
    entries: list[ModelEntry] = []
    with problems.collect("defaults"):
        defaults = _mapping(tree.get("defaults", ""))
        known = sorted({name for model in MODELS.values() for name in model.parameters()})
        if strange := [unknown("parameter", name, known) for name in defaults if name not in known]:
            raise BadInput(*strange)
    with problems.collect("models"):
        for number, item in enumerate(_items(tree.get("models", "")), 1):
            with problems.collect(place := f"models, entry {number}"):
                entries += _expand(item, defaults, MAX_VARIANTS - len(entries), problems, place)
    return entries


def _expand(item: Tree, defaults: dict[str, Tree], room: int, problems: Problems, place: str) -> Iterator[ModelEntry]:
    given = {"model": item} if isinstance(item, str) else dict(_mapping(item))
    if "model" not in given:
        raise BadInput(f"has no `model`; write it like {{model: conv5, iterations: 500}}, not {str(item)[:60]}")
    models = [declaration(_text(name)) for name in _items(given.pop("model"))]
    name = _text(given.pop("name")) if "name" in given else None
    if name and (len(name) > LONGEST_NAME or not name.isprintable()):
        raise BadInput(f"name: must be one line of at most {LONGEST_NAME} characters")
    for model in models:
        sweeps = {}
        for key, value in ({k: v for k, v in defaults.items() if k in model.parameters()} | given).items():
            with problems.collect(f"{place}: {key}" if place else key):
                sweeps[key] = [_text(one) for one in _items(value)]
        room -= math.prod(map(len, sweeps.values()))
        if room < 0:
            raise BadInput(f"the sweeps pass the limit of {MAX_VARIANTS:,} variants; shorten the lists")
        swept = ("model",) * (len(models) > 1) + tuple(key for key, values in sweeps.items() if len(values) > 1)
        for values in itertools.product(*sweeps.values()):
            with problems.collect(place):
                yield ModelEntry(model.read(dict(zip(sweeps, values, strict=True))), name, swept, frozenset(sweeps))
