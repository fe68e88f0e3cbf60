"""Chooses what of a catalog fits on the page, and counts what does not."""

from dataclasses import dataclass

from factory.catalog.view import shown_variant, users_sql
from factory.errors import BadInput
from factory.report.concerns import CONCERNS, OF_SOURCES, is_kind
from factory.store.database import Database, Row, identifier

SHEET_STIMULI = 2000
MOST_MEMBERS = 20_000  # of an output; the page then knows exactly which stimuli a choice takes
PLOTTED_VARIANTS = 48
DOTS = 300  # of each variant
CURVES = 2400  # of all variants together
EXAMPLES = 20  # of each concern
# Release 0.2.0 stored the same loss twice under the refined recipe, which says nothing of what matching cost.
_DAMAGE = """if((params ->> 'recipe') = 'refined' AND loss_after_matching = loss_before_matching, NULL,
               loss_after_matching / nullif(loss_before_matching, 0))"""
_PLOTTED = f"""loss_after_matching, {_DAMAGE} AS damage,
              xcorr_64 - self_xcorr_64 AS copying, ms_ssim, likeness, mean_luminance, rms_contrast, total_seconds"""


@dataclass
class Contents:
    counts: Row
    rows: list[Row]  # of every stimulus whose picture is shown
    sheet: list[str]  # ids
    concerns: list[Row]
    failures: list[Row]  # on the sheet
    errors: list[Row]  # by source and variant
    variants: list[Row]
    dots: list[Row]
    curves: list[Row]
    members: list[tuple[str, str, str]] | None  # each stimulus of the target, whatever `where` says, if there are few


def gather(database: Database, where: str | None, is_set: bool) -> Contents:
    counts = _list(database, where)
    if not counts["stimuli"] and not counts["failures"]:
        raise BadInput(f"--where {where!r} keeps no stimuli" if where else "there are no stimuli yet")
    # Whole sources, so that every seed is there to choose from. Only a first source that is too large is cut.
    database.execute(f"""
        CREATE TABLE tiles AS SELECT id, source, variant, seed, error FROM (FROM listed UNION ALL BY NAME FROM failed);
        CREATE TABLE sheet AS FROM tiles SEMI JOIN (
            SELECT source FROM tiles GROUP BY source
            QUALIFY sum(count(*)) OVER (ORDER BY source) <= {SHEET_STIMULI} OR row_number() OVER (ORDER BY source) = 1
        ) USING (source) ORDER BY seed, variant LIMIT {SHEET_STIMULI}""")
    counts |= database.rows("""SELECT count(*) FILTER (error IS NULL) AS shown, count(DISTINCT source) AS shown_sources,
                                      max(source) AS last_source FROM sheet""")[0]
    concerns = [_concern(database, index) for index in range(len(CONCERNS))]
    variants, dots = _plotted(database)
    curves = {row["id"] for row in dots if row.pop("has_curve")}
    sheet = [row["id"] for row in database.rows("FROM sheet WHERE error IS NULL ORDER BY source, variant, seed")]
    pictured = {*sheet, *(example["id"] for concern in concerns for example in concern["examples"])}
    database.create("wanted", {"id": "VARCHAR"}, ({"id": one} for one in pictured | curves))
    finished = "strftime(finished_at, '%Y-%m-%d %H:%M:%S UTC')"
    rows = database.rows(f"""SELECT * REPLACE ({finished} AS finished_at, {shown_variant(database)} AS variant)
                             FROM stimuli SEMI JOIN wanted USING (id) ORDER BY source, variant, seed""")
    of_curves = ("id", "source", "variant", "loss_after_matching", "loss_curve", "loss_curve_iterations")
    return Contents(
        counts=counts,
        rows=[row for row in rows if row["id"] in pictured],
        sheet=sheet,
        concerns=concerns,
        failures=database.rows("FROM failed SEMI JOIN sheet USING (id) ORDER BY source, variant, seed"),
        errors=database.rows(f"""
            SELECT source, variant, error, list(seed ORDER BY seed)[:20] AS seeds, count(*) AS count
            FROM failed GROUP BY ALL ORDER BY ALL LIMIT {EXAMPLES}"""),
        variants=variants,
        dots=dots,
        curves=[{name: row[name] for name in of_curves} for row in rows if row["id"] in curves],
        members=_members(database, is_set),
    )


def _members(database: Database, is_set: bool) -> list[tuple[str, str, str]] | None:
    """A set's are always listed, as `pick` reads the output and knows nothing of the set."""
    if not is_set and database.value("SELECT count(*) FROM stimuli") > MOST_MEMBERS:
        return None
    return database.execute("SELECT id, source, image_sha256 FROM stimuli ORDER BY source, id").fetchall()


def _list(database: Database, where: str | None) -> Row:
    """Defines `listed` and `failed`, which pass `where`. A failure's missing scores do not count against it."""
    name, condition = shown_variant(database), f"({where or 'true'}\n)"
    flags = ", ".join(
        f"if({one.condition}, {{'severity': ({one.severity})::DOUBLE, 'reason': {one.reason}}}, NULL) AS concern{index}"
        for index, one in enumerate(CONCERNS)
    )
    labels = "".join(f", {identifier(one)}" for one in database.columns("FROM stimuli") if one.startswith("label_"))
    has_labels = labels and database.has_rows("FROM duckdb_tables() WHERE table_name = 'label_columns'")
    labelled = "failures" + " LEFT JOIN label_columns USING (source, source_sha256)" * bool(has_labels)
    with users_sql(database, "--where"):
        database.execute(f"""
            CREATE TABLE listed AS SELECT id, source, {name} AS variant, seed, {_PLOTTED}, {flags},
                {is_kind("texture")} AS is_texture, stop_reason != 'feedforward' AS descends,
                (params ->> 'match') != 'none' AS is_matched
            FROM stimuli WHERE {condition};
            CREATE TABLE failed AS SELECT id, source, {name} AS variant, seed, error {labels}
            FROM ((FROM stimuli LIMIT 0) UNION ALL BY NAME FROM {labelled}) stimuli WHERE {condition} IS NOT false""")
    return database.rows("""
        SELECT count(*) FILTER (error IS NULL) AS stimuli, count(error) AS failures, count(DISTINCT source) AS sources,
               count(DISTINCT variant) AS variants FROM (FROM listed UNION ALL BY NAME FROM failed)""")[0]


def _concern(database: Database, index: int) -> Row:
    concern = CONCERNS[index]
    once = "QUALIFY row_number() OVER (PARTITION BY source ORDER BY id) = 1" * (concern is OF_SOURCES)
    found = f"SELECT id, concern{index}.* FROM listed WHERE concern{index} IS NOT NULL {once}"
    return {
        "title": concern.title,
        "rule": concern.rule,
        "of_sources": concern is OF_SOURCES,
        "count": database.value(f"SELECT count(*) FROM ({found})"),
        "examples": database.rows(f"SELECT id, reason FROM ({found}) ORDER BY severity DESC, id LIMIT {EXAMPLES}"),
    }


def _plotted(database: Database) -> tuple[list[Row], list[Row]]:
    """Each variant's worst loss, and then one stimulus of each source before a second of any. Ids are random."""
    database.execute(f"""
        CREATE TABLE plotted AS SELECT variant, count(*) AS count, arg_max(id, loss_after_matching) AS worst,
            bool_or(is_texture) AS is_texture, bool_or(descends) AS descends, bool_or(is_matched) AS is_matched
        FROM listed GROUP BY variant ORDER BY variant LIMIT {PLOTTED_VARIANTS}""")
    dots = database.rows(f"""
        WITH turns AS (
            SELECT l.*, id = worst AS is_worst,
                   row_number() OVER (PARTITION BY variant, source ORDER BY is_worst DESC, id) AS turn
            FROM listed l JOIN plotted USING (variant)
        ), places AS (
            SELECT *, row_number() OVER (PARTITION BY variant ORDER BY turn, is_worst DESC, id) AS place FROM turns
        )
        SELECT id, source, variant, seed, loss_after_matching, damage, copying, ms_ssim, likeness, mean_luminance,
               rms_contrast, total_seconds,
               descends AND place * (SELECT count(*) FROM plotted WHERE descends) <= {CURVES} AS has_curve
        FROM places WHERE place <= {DOTS} ORDER BY variant, place""")
    return database.rows("FROM plotted ORDER BY variant"), dots
