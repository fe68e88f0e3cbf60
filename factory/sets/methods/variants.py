"""The variants of a set, and sentences that hold for some of them. Each is said once, with those it holds for."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

from factory.errors import BadInput
from factory.sets.methods.wording import code, listed
from factory.store.database import Row
from factory.synthesis.registry import stored_setting
from factory.synthesis.settings.base import Provenance, Setting


@dataclass(frozen=True, eq=False)
class SetVariant:
    name: str
    model: str
    rows: list[Row]
    params: Row
    setting: Setting | None  # a later release may have made it
    provenance: Provenance

    @property
    def family(self) -> str:
        """Its name without the values that follow it, as in `natural_naturalness=0.5`."""
        parameters = self.setting.named_values() if self.setting else self.params
        starts = (self.name.find(f"_{parameter}=") for parameter in parameters)
        return self.name[: min((start for start in starts if start > 0), default=None)]

    @property
    def label(self) -> str:
        return f"{code(self.name)} at its defaults" if self.name == self.model else code(self.name)


def variants_of(rows: Sequence[Row]) -> list[SetVariant]:
    by_name = defaultdict(list)
    for row in rows:
        by_name[row["variant"]].append(row)
    return [_variant(name, its_rows) for name, its_rows in sorted(by_name.items())]


def _variant(name: str, rows: list[Row]) -> SetVariant:
    first = rows[0]
    params = json.loads(first["params"])
    try:
        setting = stored_setting(first["model"], first["params"])
    except BadInput:
        setting = None
    is_current = setting is not None and setting.revision == first["revision"]
    if setting and not is_current:
        # A parameter that the row lacks came later. An option that is off now was off then too.
        off = {name for name, value in setting.named_values().items() if value is None}
        setting = setting.as_meant_at(first["revision"], given=off | params.keys())
    provenance = Provenance((first["weights_sha256"] or "").split("+"), is_current, code)
    return SetVariant(name, first["model"], rows, params, setting, provenance)


def said_once(variants: Sequence[SetVariant], sentences_of: Callable[[SetVariant], Iterable[str]]) -> list[str]:
    """Each distinct sentence. One that holds only for some of the variants begins by naming them."""
    holders = defaultdict(list)
    for variant in variants:
        for sentence in sentences_of(variant):
            holders[sentence].append(variant)
    sentences: list[str] = []
    for some, run in groupby(holders, holders.__getitem__):
        if len(some) == len(variants):
            sentences += run
        else:
            clauses = "; ".join(_as_clause(sentence) for sentence in run)
            sentences.append(f"For {names_of(some, variants)}, {clauses}.")
    return sentences


def names_of(some: Sequence[SetVariant], every: Sequence[SetVariant]) -> str:
    """A model's name stands for all its variants, and so does the name that a manifest gave to a sweep."""
    others = [variant for variant in every if variant not in some]

    def name(variant: SetVariant) -> str:
        if all(other.model != variant.model for other in others):
            return code(variant.model)
        if variant.family != variant.model and all(other.family != variant.family for other in others):
            return code(variant.family)
        return variant.label

    return listed(map(name, some))


def _as_clause(sentence: str) -> str:
    return sentence[0].lower() + sentence[1:].removesuffix(".")
