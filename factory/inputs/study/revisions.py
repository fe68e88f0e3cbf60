"""Which revision of its model each variant of a study stands for, where an earlier release has made its stimuli."""

from dataclasses import replace

from factory.errors import BadInput
from factory.inputs.study.building import Study
from factory.inputs.study.variants import Variant, repeats
from factory.store.database import Database, Row
from factory.store.schema import RECIPE


def as_stored(database: Database, study: Study, remake: bool = False) -> Study:
    """The study as its output holds it, with its tables defined. It needs the views `made` and `unmade`.

    A variant takes the newest revision at which all its stimuli were made or failed, or else the newest with any.
    """
    study.define(database)
    if not remake and (variants := _stored_variants(database, study)) != study.variants:
        study = replace(study, variants=variants)
        study.define_variants(database)
    if problems := repeats(study.variants):
        raise BadInput(*problems)
    return study


def _stored_variants(database: Database, study: Study) -> list[Variant]:
    stored = database.execute("SELECT DISTINCT model, revision FROM made").fetchall()
    candidates = [
        (index, variant.at_revision(revision))
        for index, variant in enumerate(study.variants)
        for model, revision in stored
        if model == variant.setting.model and revision < variant.revision
    ]
    if not candidates:
        return study.variants
    variants, claimed, each = list(study.variants), set(), study.total // len(study.variants)
    found: dict[int, Row] = {}
    for row in _counts(database, [*enumerate(study.variants), *candidates], each):
        found.setdefault(row["variant_index"], row)
    # Two entries may once have meant the same. The one that says less is the one that was there.
    for index in sorted(found, key=lambda index: len(variants[index].entry.given)):
        earlier = variants[index].at_revision(found[index]["revision"], found[index]["weights_sha256"])
        if earlier.is_outdated and (recipe := tuple(earlier.recipe.values())) not in claimed:
            variants[index] = earlier
            claimed.add(recipe)
    return variants


def _counts(database: Database, candidates: list[tuple[int, Variant]], each: int) -> list[Row]:
    """The best first. The weights of an earlier revision are whatever its rows say, as a built-in file may differ."""
    database.create(
        "candidates",
        {"variant_index": "INTEGER", "is_outdated": "BOOLEAN", **RECIPE},
        ({"variant_index": index, "is_outdated": one.is_outdated, **one.recipe} for index, one in candidates),
    )
    columns = f"source, source_sha256, seed, {', '.join(RECIPE)}"
    return database.rows(f"""
        SELECT variant_index, revision, m.weights_sha256, count(*) AS tried, count(*) FILTER (is_made) AS made
        FROM (SELECT {columns}, true AS is_made FROM made UNION ALL SELECT {columns}, false FROM unmade) m
        JOIN candidates c USING (model, revision, params)
        SEMI JOIN study_sources USING (source, source_sha256) SEMI JOIN study_seeds USING (seed)
        WHERE is_outdated OR m.weights_sha256 IS NOT DISTINCT FROM c.weights_sha256
        GROUP BY ALL HAVING made > 0 ORDER BY tried = {each} DESC, revision DESC, made DESC, m.weights_sha256""")


def what_changed(variant: Variant) -> str:
    setting = variant.setting
    changes = "; ".join(change.what for change in setting.changes if change.revision > variant.revision)
    step = f"{setting.model} has gone from revision {variant.revision} to {setting.revision}"
    return f"{step}: {changes}" if changes else step
