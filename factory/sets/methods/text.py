"""Puts the paragraphs of a set's methods text together, and lists the papers that they cite."""

import json
from collections import defaultdict
from collections.abc import Sequence

from factory.sets.images import WrittenImages
from factory.sets.methods.choosing import choosing_paragraph
from factory.sets.methods.finishing import finishing_paragraph
from factory.sets.methods.originals import originals_paragraph
from factory.sets.methods.synthesis import departure_paragraphs, matching_sentences, model_paragraphs
from factory.sets.methods.variants import SetVariant, variants_of
from factory.sets.methods.wording import listed, stimuli
from factory.sets.selection.selecting import Selection
from factory.sets.treatment import Treatment
from factory.store.sql.database import Row
from factory.synthesis import papers
from factory.wording import counted


def methods_text(
    selection: Selection, rows: Sequence[Row], treatment: Treatment, written: WrittenImages, equating: Sequence[Row]
) -> str:
    """Returns Markdown. `rows` are those of stimuli.csv, and `equating` those of equating.csv, if there is one."""
    variants = variants_of(rows)
    lowered = {path for path, file in written.files.items() if file.has_lowered_contrast}
    paragraphs = [
        _overview(rows),
        originals_paragraph(variants, lowered),
        *model_paragraphs(variants),
        matching_sentences(variants) + choosing_paragraph(selection),
        finishing_paragraph(variants, treatment, written, equating),
    ]
    parts = ["# Methods"]
    parts += [" ".join(sentences) for sentences in paragraphs if sentences]

    departures = departure_paragraphs(variants)
    if departures:
        parts += ["## Departures from the published models", *departures]
    references = _references("\n".join(parts), variants)
    if references:
        parts += ["## References", *references]
    return "\n\n".join(parts) + "\n"


def _overview(rows: Sequence[Row]) -> list[str]:
    own_version, *library_versions = _software_versions(rows)
    devices = sorted({f"{row['device']} in {row['precision']}" for row in rows})
    sources = counted(len({row["source"] for row in rows}), "source image")
    originals = counted(len({row["original"] for row in rows}), "original")
    return [
        f"The set has {stimuli(len(rows))}, made from {sources}, and {originals}; an original is a source as it was "
        "prepared for a model.",
        "The file `stimuli.csv` gives each stimulus's source, seed and settings.",
        f"The stimuli were synthesized with {own_version} ({', '.join(library_versions)}) on {listed(devices)}.",
        "The random numbers of a synthesis depend only on its source, its model and its seed, so stimuli that differ "
        "only in a model's settings are not independent samples.",
    ]


def _software_versions(rows: Sequence[Row]) -> list[str]:
    """Gives a phrase such as "torch 2.15 or 2.16" for each package. Each row lists stimulus-factory first."""
    versions_by_package = defaultdict(set)
    for versions_json in {row["versions"] for row in rows}:
        for package, version in json.loads(versions_json).items():
            versions_by_package[package].add(version)
    return [f"{package} {listed(sorted(versions), 'or')}" for package, versions in versions_by_package.items()]


def _references(text: str, variants: Sequence[SetVariant]) -> list[str]:
    known_papers = set(papers.EVERY)
    for variant in variants:
        if variant.setting:
            known_papers.update(variant.setting.papers)
    return sorted(paper for paper in known_papers if papers.is_cited(paper, text))
