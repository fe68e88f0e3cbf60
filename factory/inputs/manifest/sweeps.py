"""Expands the `models` of a manifest: every combination of the values in an entry's lists is one setting."""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from factory.errors import BadInput, Problems, unknown
from factory.inputs.manifest.yaml_tree import Tree, as_list, as_mapping, as_text
from factory.synthesis.registry import MODELS, setting_class
from factory.synthesis.settings.base import Setting
from factory.synthesis.settings.parameters import Size

MAX_VARIANTS = 10_000
LONGEST_NAME = 100


class ModelEntry(NamedTuple):
    """One setting, with what the manifest says about it."""

    setting: Setting
    name: str | None  # from `name:`
    swept: tuple[str, ...]  # the parameters with several values, which tell the variants of one name apart
    stated: frozenset[str] = frozenset()  # the other parameters have defaults, which may differ between revisions


def read_models(models: Tree, defaults: Tree, problems: Problems) -> list[ModelEntry]:
    """Takes the values of a manifest's `models` and `defaults`. Returns the entries that have no problem."""
    default_values = {}
    with problems.collect("defaults"):
        default_values = as_mapping(defaults)
        _refuse_unknown_parameters(default_values)
    items = []
    with problems.collect("models"):
        items = as_list(models)

    entries: list[ModelEntry] = []
    for number, item in enumerate(items, 1):
        item_problems = Problems()
        with item_problems.collect():
            entries += _expand(item, default_values, MAX_VARIANTS - len(entries), item_problems)
        with problems.collect(f"models, entry {number}"):
            item_problems.raise_any()
    return entries


def entries_of(names: list[Tree], parameters: dict[str, Tree]) -> list[ModelEntry]:
    """Expands the sweeps of these models without a manifest. Each model gets those of the parameters that it has."""
    known = set[str]()
    for name in names:
        known.update(setting_class(as_text(name)).parameters())
    defaults = {name: value for name, value in parameters.items() if name in known}
    # A parameter that no model has goes to all of them, so that each suggests the nearest of its own.
    others = {name: value for name, value in parameters.items() if name not in known}

    problems = Problems()
    entries = []
    with problems.collect():
        entries = _expand({"model": names, **others}, defaults, MAX_VARIANTS, problems)
    problems.raise_any()
    return entries


def _refuse_unknown_parameters(defaults: dict[str, Tree]) -> None:
    known = sorted({name for model in MODELS.values() for name in model.parameters()})
    messages = [unknown("parameter", name, known) for name in defaults if name not in known]
    if messages:
        raise BadInput(*messages)


def _expand(item: Tree, defaults: dict[str, Tree], max_variants: int, problems: Problems) -> list[ModelEntry]:
    """Expands one item of `models`, which is a model's name or a mapping."""
    parameters: dict[str, Tree] = {"model": item} if isinstance(item, str) else dict(as_mapping(item))
    if "model" not in parameters:
        raise BadInput(f"has no `model`; write it like {{model: conv5, iterations: 500}}, not {str(item)[:60]}")
    models = [setting_class(as_text(name)) for name in as_list(parameters.pop("model"))]
    name = _read_name(parameters.pop("name")) if "name" in parameters else None

    entries = []
    n_variants = 0
    for model in models:
        its_defaults = {key: value for key, value in defaults.items() if key in model.parameters()}
        values_by_parameter = _as_lists_of_text(its_defaults | parameters, problems)
        n_variants += math.prod(len(values) for values in values_by_parameter.values())
        if n_variants > max_variants:
            raise BadInput(f"the sweeps pass the limit of {MAX_VARIANTS:,} variants; shorten the lists")

        swept = [key for key, values in values_by_parameter.items() if len(values) > 1]
        if len(models) > 1:
            swept.insert(0, "model")
        for combination in itertools.product(*values_by_parameter.values()):
            with problems.collect():
                setting = model.read(dict(zip(values_by_parameter, combination, strict=True)))
                entries.append(ModelEntry(setting, name, tuple(swept), stated=frozenset(values_by_parameter)))
    return entries


def _read_name(tree: Tree) -> str:
    name = as_text(tree)
    if len(name) > LONGEST_NAME or not name.isprintable():
        raise BadInput(f"name: must be one line of at most {LONGEST_NAME} characters")
    return name


def _as_lists_of_text(parameters: dict[str, Tree], problems: Problems) -> dict[str, list[str]]:
    lists = {}
    for name, value in parameters.items():
        with problems.collect(name):
            lists[name] = [as_text(item) for item in as_list(value)]
    return lists


def hints_on_sizes(entries: Sequence[ModelEntry]) -> list[str]:
    """Points out each `size: [256, 320]`, which is a sweep but is easily meant as a height and a width."""
    swept_sizes: dict[str, list[Size]] = defaultdict(list)
    for entry in entries:
        if "size" in entry.swept and entry.setting.size:
            sizes = swept_sizes[entry.name or entry.setting.model]
            if entry.setting.size not in sizes:
                sizes.append(entry.setting.size)

    hints = []
    for sizes in swept_sizes.values():
        if len(sizes) == 2 and all(size.height == size.width for size in sizes):
            first, second = (size.height for size in sizes)
            hints.append(
                f"size: [{first}, {second}] is a sweep of two square sizes; "
                f"for one of {first} by {second} px, write size: {first}x{second}"
            )
    return list(dict.fromkeys(hints))
