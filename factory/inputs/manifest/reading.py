"""Reads a manifest. No image and no file of weights is opened here."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from factory.errors import BadInput, Problems, unknown
from factory.inputs.manifest import yaml_tree
from factory.inputs.manifest.paths import SAMPLE_PREFIX, TABLE_ENDINGS, is_picture_name, resolve
from factory.inputs.manifest.resources import Resources, read_resources
from factory.inputs.manifest.sweeps import ModelEntry, hints_on_sizes, read_models
from factory.inputs.manifest.yaml_tree import Tree, as_list, as_text
from factory.synthesis.settings.parameters import read_integer

MAX_SEEDS = 1_000_000
MAX_SEED = 2**53  # the largest that JSON, R and spreadsheets hold exactly
KEYS = ("output", "images", "exclude", "models", "seeds", "defaults", "resources")


@dataclass(frozen=True, kw_only=True)
class Manifest:
    folder: Path  # from which its relative paths start
    name: str  # of its file
    output: str  # an absolute path or an s3:// location
    images: list[str]  # as they are written; image_list.py finds the files
    exclude: list[str]
    entries: list[ModelEntry]  # one for each setting, with the sweeps expanded
    seeds: Sequence[int]
    resources: Resources
    hints: list[str]  # about what is valid, but may not be meant


def read_manifest(path: Path, problems: Problems, output: str | None = None) -> Manifest:
    """Returns what could be read, and adds the rest to `problems`. `output` overrides the manifest's own.

    A file that is no manifest at all raises `BadInput`.
    """
    own_problems = Problems()
    try:
        tree = _read_tree(path, own_problems)
    except BadInput as error:
        raise BadInput(f"{path}: {error}") from None
    manifest = _from_tree(tree, path, output, own_problems)
    with problems.collect(str(path)):
        own_problems.raise_any()
    return manifest


def _read_tree(path: Path, problems: Problems) -> dict[str, Tree]:
    if path.is_dir():
        raise BadInput("is a folder, not a manifest; `factory init` writes one")
    try:
        with path.open("rb") as file:
            data = file.read(yaml_tree.MAX_BYTES + 1)
    except OSError as error:
        raise BadInput(f"{error.strerror}; `factory init` writes a manifest to start from") from None
    if is_picture_name(path.name) or path.name.lower().endswith(TABLE_ENDINGS):
        raise BadInput("is not a manifest; name it under `images` in one, such as `factory init` writes")
    tree = yaml_tree.parse(data, problems)
    if not isinstance(tree, dict) or not tree:
        raise BadInput("is not a manifest, which has the keys output, images and models; `factory init` writes one")
    return tree


def _from_tree(tree: dict[str, Tree], path: Path, other_output: str | None, problems: Problems) -> Manifest:
    """A key with a problem stays empty, so that the problems of all keys are reported together."""
    for key in tree:
        if key not in KEYS:
            problems.add(unknown("key", key, KEYS))
    folder = path.absolute().parent

    output = ""
    with problems.collect("output"):
        output = resolve(other_output, Path()) if other_output else resolve(as_text(tree.get("output", "")), folder)
    images = []
    with problems.collect("images"):
        images = _read_paths(tree.get("images", ""))
    exclude = []
    if tree.get("exclude"):
        with problems.collect("exclude"):
            exclude = _read_paths(tree["exclude"])
    seeds: Sequence[int] = []
    with problems.collect("seeds"):
        seeds = _read_seeds(tree.get("seeds", "1"))
    resources = Resources()
    with problems.collect("resources"):
        resources = read_resources(tree.get("resources", ""))
    entries = read_models(tree.get("models", ""), tree.get("defaults", ""), problems)

    return Manifest(
        folder=folder,
        name=path.name,
        output=output,
        images=images,
        exclude=exclude,
        entries=entries,
        seeds=seeds,
        resources=resources,
        hints=hints_on_sizes(entries),
    )


def _read_paths(tree: Tree) -> list[str]:
    paths = []
    for item in as_list(tree):
        # With a space after its colon, `sample: gravel` is a mapping to YAML.
        if isinstance(item, dict) and list(item) == ["sample"]:
            paths.append(SAMPLE_PREFIX + as_text(item["sample"]))
        else:
            paths.append(as_text(item))
    return paths


def _read_seeds(tree: Tree) -> Sequence[int]:
    """A number is a count of seeds, which start at 0. A list gives the seeds themselves."""
    if not isinstance(tree, list):
        count = read_integer(as_text(tree))
        if not 1 <= count <= MAX_SEEDS:
            raise BadInput(f"{count:,} is outside the limit of 1 to {MAX_SEEDS:,}; a number is a count, and [0] a seed")
        return range(count)

    seeds = [read_integer(as_text(item)) for item in as_list(tree)]
    for seed, count in Counter(seeds).items():
        if not 0 <= seed <= MAX_SEED:
            raise BadInput(f"has {seed}, but each must be from 0 to {MAX_SEED}")
        if count > 1:
            raise BadInput(f"the seed {seed} appears twice; keep one")
    return seeds
