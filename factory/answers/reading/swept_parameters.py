"""Gives each swept parameter a column."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress

from factory.errors import BadInput
from factory.synthesis.registry import MODELS, stored_setting


def add_swept(rows: Sequence[dict[str, str]]) -> list[str]:
    """Those that differ among the variants of one model. Returns the new columns."""
    recipes = {_recipe(cells) for cells in rows if cells.get("model") and cells.get("variant")}
    values = {recipe: _values(*recipe) for recipe in recipes}
    seen: dict[tuple[str, str], set[str]] = {}
    for (model, _, _), some in values.items():
        for name, value in some.items():
            seen.setdefault((model, name), set()).add(value)
    swept = sorted({name for (_, name), distinct in seen.items() if len(distinct) > 1})
    if not swept:
        return []

    taken = {name.removeprefix("label_") for cells in rows for name in cells}
    columns = {name: f"param_{name}" if name in taken else name for name in swept}
    for cells in rows:
        known = values.get(_recipe(cells), {})
        cells.update({column: known.get(name, "") for name, column in columns.items()})
    return list(columns.values())


def _recipe(cells: dict[str, str]) -> tuple[str, str, str]:
    return cells.get("model", ""), cells.get("variant", ""), cells.get("params", "")


def _values(model: str, variant: str, params: str) -> dict[str, str]:
    if not params:
        return _from_name(model, variant)
    values = {}
    with suppress(ValueError, TypeError):
        values = dict(json.loads(params))
        with suppress(BadInput):  # a model of a later release has no defaults here
            values = stored_setting(model, params).named_values() | values  # `params` leaves some defaults out
    return {name: _as_cell(value) for name, value in values.items()}


def _from_name(model: str, variant: str) -> dict[str, str]:
    """The trial folders of release 0.2.0 have no `params`. A name like `ps_scales=3` has all but the defaults."""
    if model not in MODELS:
        return {}
    setting = MODELS[model]
    _, *parts = re.split(rf"_({'|'.join(setting.parameters())})=", variant)
    named = dict(zip(parts[::2], parts[1::2], strict=True))
    if variant != model and not variant.startswith(f"{model}_"):
        return named  # a name of the user's own shows only what is swept
    # The folder does not say which revision it is from, so a default that has ever changed stays unknown.
    first = setting.defaults(1)
    return {name: _as_cell(value) for name, value in setting.defaults().items() if first[name] == value} | named


def _as_cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.15g}"
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
