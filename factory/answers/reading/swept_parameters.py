"""Gives a runner's trials a column for each parameter that was swept, so that `--by` and `--where` can name it."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from factory.answers.records import Cells
from factory.errors import BadInput
from factory.synthesis.registry import MODELS, stored_setting


class _Variant(NamedTuple):
    """What trials.csv says of how a stimulus was made."""

    model: str
    name: str
    params: str  # JSON, or empty in the trial folders of release 0.2.0


def add_swept_columns(rows: Sequence[Cells]) -> list[str]:
    """Adds a column for each parameter that differs among the variants of one model, and returns the columns' names."""
    variants = {_variant_of(cells) for cells in rows}
    parameters = {variant: _parameters_of(variant) for variant in variants if variant.model and variant.name}
    swept = _swept_names(parameters)
    if not swept:
        return []

    names_in_use = {name.removeprefix("label_") for cells in rows for name in cells}
    columns = {name: f"param_{name}" if name in names_in_use else name for name in swept}
    for cells in rows:
        values = parameters.get(_variant_of(cells), {})
        for name, column in columns.items():
            cells[column] = values.get(name, "")
    return list(columns.values())


def _variant_of(cells: Cells) -> _Variant:
    return _Variant(cells.get("model", ""), cells.get("variant", ""), cells.get("params", ""))


def _swept_names(parameters: Mapping[_Variant, Cells]) -> list[str]:
    distinct_values = defaultdict(set)
    for variant, values in parameters.items():
        for name, value in values.items():
            distinct_values[variant.model, name].add(value)
    return sorted({name for (_, name), values in distinct_values.items() if len(values) > 1})


def _parameters_of(variant: _Variant) -> Cells:
    if not variant.params:
        return _parameters_from_name(variant)
    try:
        values = dict(json.loads(variant.params))
    except ValueError, TypeError:
        return {}
    # `params` leaves some defaults out. They stay unknown for a model or a value that this release does not have.
    with suppress(BadInput, TypeError, ValueError):
        values = stored_setting(variant.model, variant.params).named_values() | values
    return {name: _as_cell(value) for name, value in values.items()}


def _parameters_from_name(variant: _Variant) -> Cells:
    """Reads a name like `ps_scales=3`, which has every parameter that is not at its default."""
    if variant.model not in MODELS:
        return {}
    setting = MODELS[variant.model]
    any_parameter = "|".join(setting.parameters())
    _, *names_and_values = re.split(rf"_({any_parameter})=", variant.name)
    in_name = dict(zip(names_and_values[::2], names_and_values[1::2], strict=True))

    is_users_own_name = variant.name != variant.model and not variant.name.startswith(f"{variant.model}_")
    if is_users_own_name:
        return in_name  # such a name shows only what is swept, so the rest need not be defaults
    # The folder does not say which revision it is from, so a default that has ever changed stays unknown.
    first_defaults = setting.defaults(1)
    defaults = {name: _as_cell(value) for name, value in setting.defaults().items() if value == first_defaults[name]}
    return defaults | in_name


def _as_cell(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.15g}"
    return str(value)
