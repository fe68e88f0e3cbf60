"""Finds the revision of its model that each variant stands for, where an earlier release has made its stimuli."""

from dataclasses import replace
from typing import NamedTuple

from factory.errors import BadInput
from factory.inputs.study.building import Study
from factory.inputs.study.variants import Variant, duplicates
from factory.store.schema import RECIPE
from factory.store.sql.database import Database, Row


class _Candidate(NamedTuple):
    """One of a study's variants, at one of the revisions that it may stand for."""

    variant_index: int
    variant: Variant


def as_stored(database: Database, study: Study, remake: bool = False) -> Study:
    """Returns the study as its output holds it, and defines its tables. It needs the views `made` and `unmade`.

    A variant takes the newest revision at which all its stimuli were made or failed, or else the newest with any.
    With `remake`, every variant keeps the current revision.
    """
    study.define(database)
    if not remake:
        variants = _stored_variants(database, study)
        if variants != study.variants:
            study = replace(study, variants=variants)
            study.define_variants(database)
    problems = duplicates(study.variants)
    if problems:
        raise BadInput(*problems)
    return study


def _stored_variants(database: Database, study: Study) -> list[Variant]:
    earlier = _at_earlier_revisions(database, study)
    if not earlier:
        return study.variants
    current = [_Candidate(index, variant) for index, variant in enumerate(study.variants)]
    best_by_index: dict[int, Row] = {}
    for row in _rank(database, current + earlier, n_per_variant=study.total // len(study.variants)):
        best_by_index.setdefault(row["variant_index"], row)

    # Two entries may once have meant the same setting. Its stimuli then go to the entry that states fewer parameters,
    # as the other one can only have been added since.
    variants = list(study.variants)
    taken_recipes = set()
    for index in sorted(best_by_index, key=lambda index: len(variants[index].entry.stated)):
        best = best_by_index[index]
        stored = variants[index].at_revision(best["revision"], best["weights_sha256"])
        recipe = tuple(stored.recipe.values())
        if stored.is_outdated and recipe not in taken_recipes:
            variants[index] = stored
            taken_recipes.add(recipe)
    return variants


def _at_earlier_revisions(database: Database, study: Study) -> list[_Candidate]:
    """Lists each variant at every earlier revision of its model of which the output holds anything."""
    stored_revisions = database.execute("SELECT DISTINCT model, revision FROM made").fetchall()
    candidates = []
    for index, variant in enumerate(study.variants):
        for model, revision in stored_revisions:
            if model == variant.setting.model and revision < variant.revision:
                candidates.append(_Candidate(index, variant.at_revision(revision)))
    return candidates


def _rank(database: Database, candidates: list[_Candidate], n_per_variant: int) -> list[Row]:
    """Returns a row for each candidate that has stimuli: complete ones first, and among those the newest first.

    The weights of an earlier revision are whatever its rows say, as a built-in file may have changed since.
    """
    rows = (
        {"variant_index": index, "is_outdated": variant.is_outdated, **variant.recipe} for index, variant in candidates
    )
    database.create("candidates", {"variant_index": "INTEGER", "is_outdated": "BOOLEAN", **RECIPE}, rows)
    columns = f"source, source_sha256, seed, {', '.join(RECIPE)}"
    return database.rows(f"""
        SELECT variant_index, revision, m.weights_sha256, count(*) AS tried, count(*) FILTER (is_made) AS made
        FROM (SELECT {columns}, true AS is_made FROM made UNION ALL SELECT {columns}, false FROM unmade) m
        JOIN candidates c USING (model, revision, params)
        SEMI JOIN study_sources USING (source, source_sha256)
        SEMI JOIN study_seeds USING (seed)
        WHERE is_outdated OR m.weights_sha256 IS NOT DISTINCT FROM c.weights_sha256
        GROUP BY ALL
        HAVING made > 0
        ORDER BY tried = {n_per_variant} DESC, revision DESC, made DESC, m.weights_sha256""")


def what_changed(variant: Variant) -> str:
    """Describes how an outdated variant's model has changed since."""
    setting = variant.setting
    summary = f"{setting.model} has gone from revision {variant.revision} to {setting.revision}"
    changes = [change.what for change in setting.changes if change.revision > variant.revision]
    if not changes:
        return summary
    return f"{summary}: {'; '.join(changes)}"
