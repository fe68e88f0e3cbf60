"""Which models there are."""

import json
from importlib import import_module

from factory.errors import BadInput, unknown
from factory.synthesis.settings.base import Setting

_FOLDERS = (
    "gram",
    "portilla_simoncelli",
    "freeman_simoncelli",
    "neurofovea",
    "controls",
    "custom",
)
MODELS: dict[str, type[Setting]] = {
    setting.model: setting
    for folder in _FOLDERS
    for setting in import_module(f"{__package__}.models.{folder}.setting").SETTINGS
}


def declaration(name: str) -> type[Setting]:
    if name.lower() not in MODELS:
        raise BadInput(unknown("model", name, MODELS))
    return MODELS[name.lower()]


def stored_setting(model: str, params: str) -> Setting:
    """From a row of the catalog. Where the user gave a file, it holds no path to it."""
    return declaration(model).read(json.loads(params))


def for_modules() -> type[Setting]:
    """The model that takes a lab's own."""
    return next(setting for setting in MODELS.values() if setting.runs_users_code)
