"""A variant is a model's setting with its weights, under the name that the catalog shows."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from factory.errors import BadInput, Problems
from factory.inputs.manifest.sweeps import ModelEntry
from factory.inputs.study.model_files import FoundFiles, KnownHash, locate, no_known_hash
from factory.synthesis.settings.base import ModelFile, Setting

if TYPE_CHECKING:  # `factory.synthesize` imports this file, and does not need DuckDB
    from factory.store.sql.database import Row

_HASH_DIGITS_IN_NAME = 8


@dataclass(frozen=True)
class Variant:
    entry: ModelEntry  # its setting has hashes in place of paths, as no path may enter an id
    files: FoundFiles
    revision: int
    weights_sha256: str | None
    current_setting: Setting | None = None  # for an earlier revision: what the manifest's entry means today

    @property
    def setting(self) -> Setting:
        return self.entry.setting

    @property
    def is_outdated(self) -> bool:
        """An earlier revision's stimuli can be shown, but no more of them can be made."""
        return self.revision < self.setting.revision

    @cached_property
    def recipe(self) -> Row:
        """The catalog's columns that define this variant."""
        return {
            "model": self.setting.model,
            "revision": self.revision,
            "params": json.dumps(self.setting.values(self.revision), sort_keys=True),
            "weights_sha256": self.weights_sha256,
        }

    @cached_property
    def name(self) -> str:
        """The entry's `name` and whatever is swept; or without a name, the model and whatever is not its default."""
        values = self.setting.named_values()
        if self.entry.name:
            stem = self.entry.name
            values = values | {"model": self.setting.model}
            shown = list(self.entry.swept)
        else:
            stem = self.setting.model
            defaults = self.setting.defaults(self.revision)
            shown = [key for key, value in values.items() if key not in defaults or value != defaults[key]]
        parts = [f"{key}={_as_in_name(values[key])}" for key in sorted(shown)]
        return "_".join([stem, *parts])

    def at_revision(self, revision: int, weights_sha256: str | None = None) -> Variant:
        """Returns what the same entry of a manifest means at another revision, where the defaults may differ."""
        current = self.current_setting or self.setting
        entry = self.entry._replace(setting=current.as_meant_at(revision, self.entry.stated))
        return Variant(entry, FoundFiles(), revision, weights_sha256, current_setting=current)


def _as_in_name(value: object) -> str:
    """Shortens a parameter's value: 256x256 to 256, 2.0 to 2, and a file's hash to its first digits."""
    if value is None:
        return "keep"
    if isinstance(value, bool):
        return str(value).lower()
    text = str(value)
    if text.startswith("sha256:"):
        return text.removeprefix("sha256:")[:_HASH_DIGITS_IN_NAME]
    height, _, width = text.partition("x")
    if height == width:
        return height
    return text.removesuffix(".0")


def identify(entry: ModelEntry, folder: Path, known: KnownHash = no_known_hash) -> Variant:
    """Finds and hashes the entry's files, with paths starting from `folder`. A `known` hash spares a download."""
    files = locate(entry.setting.files(), folder, known)
    users_files = {file.declared.parameter: (file.sha256, file.path) for file in files if file.declared.given}
    if users_files:
        entry = entry._replace(setting=entry.setting.without_paths(users_files))
    weights_sha256 = files.identity if files else None
    return Variant(entry, files, entry.setting.revision, weights_sha256)


def identify_all(entries: Sequence[ModelEntry], folder: Path, problems: Problems, known: KnownHash) -> list[Variant]:
    """Returns the variants whose files are there, and adds the others and any duplicates to `problems`."""
    variants = []
    unavailable: set[tuple[ModelFile, ...]] = set()  # a sweep must not wait for the same failed download many times
    for entry in entries:
        with problems.collect("models"):
            files = entry.setting.files()
            if files in unavailable:
                continue
            try:
                variants.append(identify(entry, folder, known))
            except BadInput:
                unavailable.add(files)
                raise
    # A new default can make two entries alike that an earlier release told apart. Whether they are duplicates then
    # depends on the output, and `revisions.as_stored` decides. Here they are refused only if they always were.
    if duplicates([variant.at_revision(1) for variant in variants]):
        problems.add(*duplicates(variants))
    return variants


def duplicates(variants: Sequence[Variant]) -> list[str]:
    """Returns a message for each setting or name that is there twice."""
    messages = []
    names = set[str]()
    first_with_setting: dict[tuple[Setting, int], Variant] = {}
    for variant in variants:
        first = first_with_setting.setdefault((variant.setting, variant.revision), variant)
        if first is variant:
            if variant.name in names:
                messages.append(f"models: the name {variant.name!r} is given to two settings; rename one")
        elif first.name == variant.name:
            messages.append(f"models: the setting {first.name!r} is listed twice; keep one")
        else:
            messages.append(f"models: the setting {first.name!r}, also as {variant.name!r}, is listed twice; keep one")
        names.add(variant.name)
    return messages
