"""A variant is a model's setting with its weights, under the name that the catalog shows."""

import json
from collections.abc import Sequence
from dataclasses import MISSING, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from factory.errors import BadInput, Problems
from factory.inputs.manifest.reading import ModelEntry
from factory.inputs.study.model_files import FoundFiles, KnownHash, locate
from factory.synthesis.settings.base import ModelFile, Setting


@dataclass(frozen=True)
class Variant:
    entry: ModelEntry  # its setting holds no path, as none may enter an id
    files: FoundFiles
    revision: int
    weights_sha256: str | None
    current_setting: Setting | None = None  # if it is of an earlier revision: what its lines mean today

    @property
    def setting(self) -> Setting:
        return self.entry.setting

    @property
    def is_outdated(self) -> bool:
        """Its stimuli can be shown, but no more can be made."""
        return self.revision < self.setting.revision

    @cached_property
    def recipe(self) -> dict[str, Any]:
        """The catalog's columns that define it."""
        return {
            "model": self.setting.model,
            "revision": self.revision,
            "params": json.dumps(self.setting.values(self.revision), sort_keys=True),
            "weights_sha256": self.weights_sha256,
        }

    @cached_property
    def name(self) -> str:
        """The model and whatever is not its default; or the given name and whatever is swept."""
        entry, defaults, values = self.entry, self.setting.defaults(self.revision), self.setting.named_values()
        shown = entry.swept if entry.name else [key for key in values if values[key] != defaults.get(key, MISSING)]
        parts = (f"{key}={_short(self.setting.model if key == 'model' else values[key])}" for key in sorted(shown))
        return "_".join([entry.name or self.setting.model, *parts])

    def at_revision(self, revision: int, weights_sha256: str | None = None) -> Variant:
        """What the same lines of a manifest mean at another revision."""
        current = self.current_setting or self.setting
        entry = self.entry._replace(setting=current.as_meant_at(revision, self.entry.given))
        return Variant(entry, FoundFiles(), revision, weights_sha256, current)


def identify(entry: ModelEntry, folder: Path, known: KnownHash = lambda name: "") -> Variant:
    """`known` can spare the download of a file where only its identity is needed."""
    files = locate(entry.setting.files(), folder, known)
    own = {file.declared.parameter: (file.sha256, file.path) for file in files if file.declared.given}
    setting = entry.setting.without_paths(own) if own else entry.setting
    return Variant(entry._replace(setting=setting), files, setting.revision, files.identity or None)


def _short(value: object) -> str:
    text = "keep" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
    if text.startswith("sha256:"):
        return text[7:15]
    height, _, width = text.partition("x")
    return height if height == width else text.removesuffix(".0")


def identify_all(entries: Sequence[ModelEntry], folder: Path, problems: Problems, known: KnownHash) -> list[Variant]:
    variants = []
    unavailable: set[tuple[ModelFile, ...]] = set()  # a sweep must not wait for the same failed download many times
    for entry in entries:
        with problems.collect("models"):
            if (files := entry.setting.files()) in unavailable:
                continue
            try:
                variants.append(identify(entry, folder, known))
            except BadInput:
                unavailable.add(files)
                raise
    # A new default can make two entries alike that an earlier release told apart. Whether they are twins then depends
    # on the output, and `revisions.as_stored` decides. Here only those are refused that have always been twins.
    have_always_repeated = bool(repeats([variant.at_revision(1) for variant in variants]))
    if have_always_repeated:
        problems.add(*repeats(variants))
    return variants


def repeats(variants: Sequence[Variant]) -> list[str]:
    """A problem for each setting or name that is there twice."""
    problems, names, by_setting = [], set(), dict[tuple[Setting, int], Variant]()
    for variant in variants:
        twin = by_setting.setdefault((variant.setting, variant.revision), variant)
        if twin is not variant:
            both = repr(twin.name) if twin.name == variant.name else f"{twin.name!r}, also as {variant.name!r},"
            problems.append(f"models: the setting {both} is listed twice; keep one")
        elif variant.name in names:
            problems.append(f"models: the name {variant.name!r} is given to two settings; rename one")
        names.add(variant.name)
    return problems
