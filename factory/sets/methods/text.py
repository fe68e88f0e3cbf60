"""Puts the paragraphs together, and lists what they cite."""

import json
from collections import defaultdict
from collections.abc import Sequence

from factory.sets.images import Written
from factory.sets.methods.choosing import choosing_paragraph
from factory.sets.methods.finishing import finishing_paragraph
from factory.sets.methods.originals import originals_paragraph
from factory.sets.methods.synthesis import departure_paragraphs, matching_sentences, model_paragraphs
from factory.sets.methods.variants import SetVariant, variants_of
from factory.sets.methods.wording import counted, listed, stimuli
from factory.sets.selection import Selection
from factory.sets.treatment import Treatment
from factory.store.database import Row
from factory.synthesis import papers


def methods_text(
    rows: Sequence[Row], selection: Selection, how: Treatment, written: Written, proof: Sequence[Row]
) -> str:
    variants = variants_of(rows)
    paragraphs = [
        _overview(rows),
        originals_paragraph(variants, written.lowered),
        *model_paragraphs(variants),
        matching_sentences(variants) + choosing_paragraph(selection),
        finishing_paragraph(variants, how, written, proof),
    ]
    parts = ["# Methods", *(" ".join(sentences) for sentences in paragraphs if sentences)]
    if departures := departure_paragraphs(variants):
        parts += ["## Departures from the published models", *departures]
    if references := _references("\n".join(parts), variants):
        parts += ["## References", *references]
    return "\n\n".join(parts) + "\n"


def _overview(rows: Sequence[Row]) -> list[str]:
    versions = defaultdict(set)
    for text in {row["versions"] for row in rows}:
        for name, version in json.loads(text).items():
            versions[name].add(version)
    factory, *libraries = (f"{name} {listed(sorted(found), 'or')}" for name, found in versions.items())
    devices = sorted({f"{row['device']} in {row['precision']}" for row in rows})
    sources = counted(len({row["source"] for row in rows}), "source image", "source images")
    originals = counted(len({row["original"] for row in rows}), "original", "originals")
    return [
        f"The set has {stimuli(len(rows))}, made from {sources}, and {originals}; an original is a source as it was "
        "prepared for a model.",
        "The file `stimuli.csv` gives each stimulus's source, seed and settings.",
        f"The stimuli were synthesized with {factory} ({', '.join(libraries)}) on {listed(devices)}.",
        "The random numbers of a synthesis depend only on its source, its model and its seed, so stimuli that differ "
        "only in a model's settings are not independent samples.",
    ]


def _references(text: str, variants: Sequence[SetVariant]) -> list[str]:
    known = {*papers.EVERY, *(paper for variant in variants if variant.setting for paper in variant.setting.papers)}
    return sorted(paper for paper in known if papers.is_cited(paper, text))
