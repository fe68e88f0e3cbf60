"""A set's variants, and how to say once what holds for several of them."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

from factory.errors import BadInput
from factory.sets.methods.wording import code, listed
from factory.store.sql.database import Row
from factory.synthesis.registry import stored_setting
from factory.synthesis.settings.base import Provenance, Setting


@dataclass(frozen=True, eq=False)
class SetVariant:
    name: str
    model: str
    rows: list[Row]
    params: Row
    setting: Setting | None  # None if this release cannot read it, as when a later one made it
    provenance: Provenance

    @property
    def sweep_name(self) -> str:
        """The variant's name without the swept values, as `natural` is of `natural_naturalness=0.5`."""
        parameters = self.setting.named_values() if self.setting else self.params
        positions = [self.name.find(f"_{parameter}=") for parameter in parameters]
        end = min((position for position in positions if position > 0), default=len(self.name))
        return self.name[:end]

    @property
    def name_in_text(self) -> str:
        if self.name == self.model:
            return f"{code(self.name)} at its defaults"
        return code(self.name)


def variants_of(rows: Sequence[Row]) -> list[SetVariant]:
    rows_by_name = defaultdict(list)
    for row in rows:
        rows_by_name[row["variant"]].append(row)
    return [_variant(name, rows_by_name[name]) for name in sorted(rows_by_name)]


def _variant(name: str, rows: list[Row]) -> SetVariant:
    first = rows[0]
    params = json.loads(first["params"])
    try:
        setting = stored_setting(first["model"], first["params"])
    except BadInput:
        setting = None

    is_current = setting is not None and setting.revision == first["revision"]
    if setting and not is_current:
        # A parameter that the row lacks was added in a later revision. An option that is off now was off then too.
        options_off = {parameter for parameter, value in setting.named_values().items() if value is None}
        setting = setting.as_meant_at(first["revision"], given=options_off | params.keys())

    weight_hashes = (first["weights_sha256"] or "").split("+")
    return SetVariant(name, first["model"], rows, params, setting, Provenance(weight_hashes, is_current, code))


def each_said_once(variants: Sequence[SetVariant], sentences_of: Callable[[SetVariant], Iterable[str]]) -> list[str]:
    """Returns the variants' distinct sentences. One that holds only for some variants begins by naming them."""
    variants_by_sentence = defaultdict(list)
    for variant in variants:
        for sentence in sentences_of(variant):
            variants_by_sentence[sentence].append(variant)

    text: list[str] = []
    # Successive sentences about the same variants are joined, so that those are named only once.
    for subset, sentences in groupby(variants_by_sentence, key=lambda sentence: variants_by_sentence[sentence]):
        if len(subset) == len(variants):
            text += sentences
        else:
            clauses = "; ".join(_as_clause(sentence) for sentence in sentences)
            text.append(f"For {names_of(subset, among=variants)}, {clauses}.")
    return text


def names_of(subset: Sequence[SetVariant], among: Sequence[SetVariant]) -> str:
    """Lists variants by name. A model or a sweep is named instead if all its variants are in the subset."""
    others = [variant for variant in among if variant not in subset]

    def shortest_name(variant: SetVariant) -> str:
        if all(other.model != variant.model for other in others):
            return code(variant.model)
        if variant.sweep_name != variant.model and all(other.sweep_name != variant.sweep_name for other in others):
            return code(variant.sweep_name)
        return variant.name_in_text

    return listed(map(shortest_name, subset))


def _as_clause(sentence: str) -> str:
    return sentence[0].lower() + sentence[1:].removesuffix(".")
