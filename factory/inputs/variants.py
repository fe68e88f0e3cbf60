"""A variant is a model's setting with its weights, under the name that the catalog shows."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from factory.errors import BadInput, Problems
from factory.inputs import weights
from factory.inputs.manifest import Entry, resolve
from factory.inputs.weights import NetworkFiles
from factory.synthesis.parameters import Setting
from factory.synthesis.settings.families import WithNetwork
from factory.synthesis.settings.texforms import NeuroFovea


@dataclass(frozen=True)
class Variant:
    entry: Entry  # its setting has each file named by its hash, so that no path enters an id
    files: NetworkFiles | None
    revision: int
    weights_sha256: str | None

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
        entry, defaults = self.entry, self.setting.defaults(self.revision)
        shown = entry.swept if entry.name else [key for key in defaults if getattr(entry.setting, key) != defaults[key]]
        parts = (f"{key}={_short(getattr(entry.setting, key))}" for key in sorted(shown))
        return "_".join([entry.name or self.setting.model, *parts])

    def at_revision(self, revision: int, weights_sha256: str | None = None) -> "Variant":
        """What the same lines of a manifest mean at another revision."""
        now, then = self.setting.defaults(self.revision), self.setting.defaults(revision)
        changed = {key: value for key, value in then.items() if value != now[key] and key not in self.entry.given}
        return Variant(self.entry._replace(setting=replace(self.setting, **changed)), None, revision, weights_sha256)


def identify(entry: Entry, folder: Path, hub_sha256: Callable[[str], str] = lambda network: "") -> Variant:
    """`hub_sha256` can spare the download of a network where only its identity is needed."""
    setting, files = entry.setting, None
    if isinstance(setting, WithNetwork):
        given = {key: path for key in ("weights", "decoder") if (path := getattr(setting, key, None))}
        paths = {key: Path(resolve(path, folder)) for key, path in given.items()}
        decoder = paths.get("decoder", weights.OWN_DECODER if isinstance(setting, NeuroFovea) else None)
        files = weights.locate(setting.network, paths.get("weights"), decoder, hub_sha256(setting.network))
        found = {"weights": files.encoder, "decoder": files.decoder}
        hashes: dict[str, Any] = {key: f"sha256:{file.sha256}" for key, file in found.items() if file and key in given}
        setting = replace(setting, **hashes)
    return Variant(entry._replace(setting=setting), files, setting.revision, files.identity if files else None)


def _short(value: object) -> str:
    text = "keep" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
    if text.startswith("sha256:"):
        return text[7:15]
    height, _, width = text.partition("x")
    return height if height == width else text.removesuffix(".0")


def identify_all(
    entries: Sequence[Entry], folder: Path, problems: Problems, hub_sha256: Callable[[str], str]
) -> list[Variant]:
    variants, unavailable = [], set()
    for entry in entries:
        needs = tuple(getattr(entry.setting, key, None) for key in ("network", "weights", "decoder"))
        if needs not in unavailable:  # one failed download is enough
            try:
                variants.append(identify(entry, folder, hub_sha256))
            except BadInput as error:
                unavailable.add(needs)
                problems.add(*(f"weights: {problem}" for problem in error.problems))
    # Two entries that a new default has made alike are still two for the stimuli of an earlier release.
    if repeats([variant.at_revision(1) for variant in variants]):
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
