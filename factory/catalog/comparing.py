"""Equation 1 of Deza et al. (2019): how differently two models distort the same pictures, by MS-SSIM."""

from dataclasses import dataclass

from factory.catalog.view import open_view, refuse_mixed_versions, users_sql
from factory.errors import BadInput, unknown
from factory.store.database import Database, Row, literal
from factory.store.folders import Location


@dataclass
class Comparison:
    pairs: list[Row]  # variant_a, variant_b, sources, mean, sd, ms_ssim_a and ms_ssim_b; the closest first
    refused: list[str]


def compare(target: Location, a: str, b: str, where: str | None = None) -> Comparison:
    """`a` and `b` are models, or single variants. Seeds are averaged first; the mean and SD are over sources."""
    return open_view(target).read(lambda database: _compare(database, a, b, where or "true"))


def _compare(database: Database, a: str, b: str, where: str) -> Comparison:
    with users_sql(database, "--where"):
        database.execute(f"""CREATE TABLE chosen AS SELECT source, source_sha256, model, variant, revision, params,
                             weights_sha256, original, ms_ssim FROM stimuli WHERE ({where}\n)""")
    names = database.value("SELECT coalesce(list(DISTINCT model) || list(DISTINCT variant), []) FROM chosen")
    if not names:
        raise BadInput("there are no stimuli to compare")
    for side, name in ("a", a), ("b", b):
        if name not in names:
            raise BadInput(unknown("model or variant", name, sorted(set(names))) + " (only those with stimuli count)")
        database.execute(f"CREATE VIEW rows_{side} AS FROM chosen WHERE {literal(name)} IN (model, variant)")
    refuse_mixed_versions(database, "(FROM rows_a UNION ALL FROM rows_b)", "add --where")
    averaged = """(SELECT variant, source, list_sort(list(DISTINCT original)) originals, avg(ms_ssim) score
                   FROM rows_{} GROUP BY ALL)"""
    rows = database.rows(f"""
        SELECT a.variant variant_a, b.variant variant_b, count(*) sources,
               avg((a.score - b.score) ** 2) mean, stddev_samp((a.score - b.score) ** 2) sd,
               avg(a.score) ms_ssim_a, avg(b.score) ms_ssim_b,
               min(source) FILTER (a.originals != b.originals) differing,
               min(source) FILTER (a.score IS NULL OR b.score IS NULL) unscored
        FROM {averaged.format("a")} a JOIN {averaged.format("b")} b USING (source)
        WHERE a.variant != b.variant GROUP BY ALL ORDER BY mean, variant_a, variant_b""")
    comparison = Comparison([], [])
    for row in rows:
        differing, unscored, pair = (
            row.pop("differing"),
            row.pop("unscored"),
            f"{row['variant_a']} and {row['variant_b']}",
        )
        if differing:
            comparison.refused.append(
                f"{pair} have different originals, as for {differing}; give both one size and preparation"
            )
        elif unscored:
            comparison.refused.append(f"{pair} have no MS-SSIM for {unscored}; it needs more than 160 px a side")
        else:
            comparison.pairs.append(row)
    if not comparison.pairs:
        raise BadInput(*comparison.refused or [f"{a} and {b} share no source, or are one and the same variant"])
    return comparison
