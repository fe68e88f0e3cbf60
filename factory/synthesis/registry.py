"""Which models there are."""

import json
from importlib import import_module

from factory.errors import BadInput, unknown
from factory.synthesis.settings.base import Setting

# The folders of `models/`. Each has a `setting.py` that lists its models as `SETTINGS`.
_FOLDERS = (
    "gram",
    "portilla_simoncelli",
    "freeman_simoncelli",
    "broderick",
    "neurofovea",
    "controls",
    "custom",
)


def _load_settings() -> dict[str, type[Setting]]:
    settings = {}
    for folder in _FOLDERS:
        for setting in import_module(f"{__package__}.models.{folder}.setting").SETTINGS:
            settings[setting.model] = setting
    return settings


MODELS = _load_settings()  # by the name in a manifest


def setting_class(name: str) -> type[Setting]:
    """The setting class of the model that a user named, in any letter case."""
    if name.lower() not in MODELS:
        raise BadInput(unknown("model", name, MODELS))
    return MODELS[name.lower()]


def stored_setting(model: str, params: str) -> Setting:
    """The setting of a row of the catalog. Where the user gave a file, it has the file's hash or name, and no path."""
    return setting_class(model).read(json.loads(params))


def custom_setting_class() -> type[Setting]:
    """The setting class of the model that makes metamers of a user's own module."""
    return next(setting for setting in MODELS.values() if setting.runs_users_code)
