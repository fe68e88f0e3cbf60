"""Equation 1 of Deza et al. (2019): how differently two models distort the same pictures, by MS-SSIM."""

from dataclasses import dataclass

from factory.catalog.view import define_chosen, open_view, refuse_mixed_versions
from factory.errors import BadInput, unknown
from factory.store.folders import Location
from factory.store.sql.database import Database, Row, literal

# A row for each pair of variants. Its last two columns name a source that makes the pair incomparable, if any does.
_PAIRS = """
    SELECT a.variant AS variant_a,
           b.variant AS variant_b,
           count(*) AS sources,
           avg((a.ms_ssim - b.ms_ssim) ** 2) AS mean,
           stddev_samp((a.ms_ssim - b.ms_ssim) ** 2) AS sd,
           avg(a.ms_ssim) AS ms_ssim_a,
           avg(b.ms_ssim) AS ms_ssim_b,
           min(source) FILTER (a.originals != b.originals) AS source_with_other_original,
           min(source) FILTER (a.ms_ssim IS NULL OR b.ms_ssim IS NULL) AS source_without_score
    FROM mean_over_seeds_a AS a JOIN mean_over_seeds_b AS b USING (source)
    WHERE a.variant != b.variant
    GROUP BY ALL ORDER BY mean, variant_a, variant_b"""


@dataclass
class Comparison:
    pairs: list[Row]  # with variant_a, variant_b, sources, mean, sd, ms_ssim_a and ms_ssim_b; the closest pair is first
    refused: list[str]  # why each of the other pairs cannot be compared


def compare(target: Location, a: str, b: str, where: str | None = None) -> Comparison:
    """Compares each variant of `a` with each of `b`, by the squared difference of their MS-SSIM to the original.

    `a` and `b` are models, or single variants. Seeds are averaged first, and the mean and SD are over sources.
    """
    rows = open_view(target).read(lambda database: _compare_pairs(database, a, b, where))
    comparison = Comparison(pairs=[], refused=[])
    for row in rows:
        with_other_original = row.pop("source_with_other_original")
        without_score = row.pop("source_without_score")
        pair = f"{row['variant_a']} and {row['variant_b']}"
        if with_other_original:
            comparison.refused.append(
                f"{pair} have different originals, as for {with_other_original}; give both one size and preparation"
            )
        elif without_score:
            comparison.refused.append(f"{pair} have no MS-SSIM for {without_score}; it needs more than 160 px a side")
        else:
            comparison.pairs.append(row)

    if not rows:
        raise BadInput(f"{a} and {b} share no source, or are one and the same variant")
    if not comparison.pairs:
        raise BadInput(*comparison.refused)
    return comparison


def _compare_pairs(database: Database, a: str, b: str, where: str | None) -> list[Row]:
    columns = "source, source_sha256, model, variant, revision, params, weights_sha256, original, ms_ssim"
    define_chosen(database, columns, where)
    _check_names(database, a, b)
    for side, name in ("a", a), ("b", b):
        database.execute(f"CREATE VIEW stimuli_{side} AS FROM chosen WHERE {literal(name)} IN (model, variant)")
        database.execute(f"""
            CREATE VIEW mean_over_seeds_{side} AS
            SELECT variant, source, list_sort(list(DISTINCT original)) AS originals, avg(ms_ssim) AS ms_ssim
            FROM stimuli_{side} GROUP BY variant, source""")
    refuse_mixed_versions(database, "(FROM stimuli_a UNION ALL FROM stimuli_b)", "add --where")
    return database.rows(_PAIRS)


def _check_names(database: Database, *names: str) -> None:
    known_names = sorted(database.values("SELECT model FROM chosen UNION SELECT variant FROM chosen"))
    if not known_names:
        raise BadInput("there are no stimuli to compare")
    for name in names:
        if name not in known_names:
            raise BadInput(unknown("model or variant", name, known_names) + " (only those with stimuli count)")
