"""Chooses what of a catalog fits on the page, and counts what does not.

The catalog's tables `stimuli` and `failures` are first narrowed by --where, to `listed` and `listed_failures`. All
other queries start from those.
"""

from collections.abc import Set
from dataclasses import dataclass

from factory.catalog.view import shown_variant, users_sql
from factory.errors import BadInput
from factory.report.concerns import CONCERNS, Concern, model_is_of_kind
from factory.store.sql.database import Database, Row, identifier

MAX_TILES = 2000  # stimuli and failures on the sheet
MAX_MEMBERS = 20_000  # up to this size of an output, the page knows exactly which stimuli a choice takes
MAX_PLOTTED_VARIANTS = 48
MAX_DOTS = 300  # of each variant
MAX_CURVES = 2400  # of all variants together
MAX_EXAMPLES = 20  # of each concern

# What each dot of the plots carries: a name, and its SQL. plots.js uses these names.
_PLOTTED = {
    "loss_after_matching": "loss_after_matching",
    # Release 0.2.0 stored the same loss twice under the refined recipe, which says nothing of what matching cost.
    "matching_cost": """if((params ->> 'recipe') = 'refined' AND loss_after_matching = loss_before_matching, NULL,
                           loss_after_matching / nullif(loss_before_matching, 0))""",
    "copying": "xcorr_64 - self_xcorr_64",
    "ms_ssim": "ms_ssim",
    "likeness": "likeness",
    "mean_luminance": "mean_luminance",
    "rms_contrast": "rms_contrast",
    "total_seconds": "total_seconds",
}
_CURVE_COLUMNS = ("id", "source", "variant", "loss_after_matching", "loss_curve", "loss_curve_iterations")


@dataclass(kw_only=True)
class Contents:
    """The page's scripts read these fields as properties of `data`."""

    counts: Row  # of what passes --where, and of what the sheet shows
    rows: list[Row]  # of every stimulus whose picture is shown, on the sheet or as an example of a concern
    sheet: list[str]  # the ids of the stimuli on the sheet
    concerns: list[Row]
    failures: list[Row]  # those on the sheet
    errors: list[Row]  # the failures, grouped by source, variant and message
    variants: list[Row]  # those that are plotted
    dots: list[Row]  # the stimuli that are plotted
    curves: list[Row]  # the loss curves that are plotted
    # The id, source and image_sha256 of each stimulus of the target, whatever --where says. None if there are too many.
    members: list[tuple[str, str, str]] | None


def gather(database: Database, where: str | None, *, is_set: bool) -> Contents:
    _create_listed(database, where)
    counts = _count_listed(database)
    if not counts["stimuli"] and not counts["failures"]:
        raise BadInput(f"--where {where!r} keeps no stimuli" if where else "there are no stimuli yet")

    _create_sheet(database)
    on_sheet = [row["id"] for row in database.rows("FROM sheet WHERE error IS NULL ORDER BY source, variant, seed")]
    concerns = [_stimuli_that_raise(database, concern) for concern in CONCERNS]
    pictured = set(on_sheet)
    for concern in concerns:
        pictured.update(example["id"] for example in concern["examples"])

    variants = _create_plotted_variants(database)
    dots = _sample_dots(database)
    with_curves = {dot["id"] for dot in dots if dot["has_curve"]}
    rows = _whole_rows(database, pictured | with_curves)

    return Contents(
        counts=counts | _count_sheet(database),
        rows=[row for row in rows if row["id"] in pictured],
        sheet=on_sheet,
        concerns=concerns,
        failures=database.rows("FROM listed_failures SEMI JOIN sheet USING (id) ORDER BY source, variant, seed"),
        errors=_grouped_failures(database),
        variants=variants,
        dots=[_without(dot, "has_curve") for dot in dots],
        curves=[_curve_of(row) for row in rows if row["id"] in with_curves],
        members=_members(database, is_set=is_set),
    )


def _create_listed(database: Database, where: str | None) -> None:
    """Creates the tables `listed` and `listed_failures`, and `tiles`, which has the rows of both."""
    # The line break keeps a `--` comment at the condition's end from swallowing the parenthesis.
    condition = f"({where or 'true'}\n)"
    names = f"id, source, {shown_variant(database)} AS variant, seed"
    plotted = ", ".join(f"{sql} AS {name}" for name, sql in _PLOTTED.items())
    concerns = ", ".join(_concern_column(concern) for concern in CONCERNS)

    labels = [identifier(name) for name in database.columns("FROM stimuli") if name.startswith("label_")]
    failure_columns = ", ".join([names, "error", *labels])
    failures = "failures"
    if labels and database.has_rows("FROM duckdb_tables() WHERE table_name = 'label_columns'"):
        failures += " LEFT JOIN label_columns USING (source, source_sha256)"

    with users_sql(database, "--where"):
        database.execute(f"""
            CREATE TABLE listed AS
            SELECT {names}, {plotted}, {concerns},
                   {model_is_of_kind("texture")} AS is_texture,
                   stop_reason != 'feedforward' AS descends,
                   (params ->> 'match') != 'none' AS is_matched
            FROM stimuli WHERE {condition}""")
        # A failure has no scores, so it gets NULL for them, and is left out only if the condition is false even so.
        database.execute(f"""
            CREATE TABLE listed_failures AS
            SELECT {failure_columns}
            FROM ((FROM stimuli LIMIT 0) UNION ALL BY NAME FROM {failures}) stimuli
            WHERE {condition} IS NOT false""")
    database.execute("""
        CREATE TABLE tiles AS
        SELECT id, source, variant, seed, error FROM (FROM listed UNION ALL BY NAME FROM listed_failures)""")


def _count_listed(database: Database) -> Row:
    (counts,) = database.rows("""
        SELECT count(*) FILTER (error IS NULL) AS stimuli, count(error) AS failures,
               count(DISTINCT source) AS sources, count(DISTINCT variant) AS variants
        FROM tiles""")
    return counts


def _create_sheet(database: Database) -> None:
    """The sheet takes whole sources, so that every seed is there to choose from. Only a first source is ever cut."""
    database.execute(f"""
        CREATE TABLE sheet AS
        WITH sources_that_fit AS (
            SELECT source FROM tiles GROUP BY source
            QUALIFY sum(count(*)) OVER (ORDER BY source) <= {MAX_TILES} OR row_number() OVER (ORDER BY source) = 1
        )
        FROM tiles SEMI JOIN sources_that_fit USING (source)
        ORDER BY seed, variant LIMIT {MAX_TILES}""")


def _count_sheet(database: Database) -> Row:
    (counts,) = database.rows("""
        SELECT count(*) FILTER (error IS NULL) AS shown, count(DISTINCT source) AS shown_sources,
               max(source) AS last_source
        FROM sheet""")
    return counts


def _concern_column(concern: Concern) -> str:
    """SQL for a column of `listed` that has the concern's title. It is NULL unless the stimulus raises the concern."""
    details = f"struct_pack(severity := ({concern.severity})::DOUBLE, reason := {concern.reason})"
    return f"if({concern.condition}, {details}, NULL) AS {identifier(concern.title)}"


def _stimuli_that_raise(database: Database, concern: Concern) -> Row:
    column = identifier(concern.title)
    raising = f"SELECT id, {column}.* FROM listed WHERE {column} IS NOT NULL"
    if concern.is_about_source:
        raising += " QUALIFY row_number() OVER (PARTITION BY source ORDER BY id) = 1"
    worst = f"SELECT id, reason FROM ({raising}) ORDER BY severity DESC, id LIMIT {MAX_EXAMPLES}"
    return {
        "title": concern.title,
        "rule": concern.rule,
        "is_about_source": concern.is_about_source,
        "count": database.value(f"SELECT count(*) FROM ({raising})"),
        "examples": database.rows(worst),
    }


def _grouped_failures(database: Database) -> list[Row]:
    return database.rows(f"""
        SELECT source, variant, error, list(seed ORDER BY seed)[:20] AS seeds, count(*) AS count
        FROM listed_failures GROUP BY ALL ORDER BY ALL LIMIT {MAX_EXAMPLES}""")


def _create_plotted_variants(database: Database) -> list[Row]:
    """Returns the rows of the new table `plotted_variants`. `worst` is the id of the stimulus with the highest loss."""
    database.execute(f"""
        CREATE TABLE plotted_variants AS
        SELECT variant, count(*) AS count, arg_max(id, loss_after_matching) AS worst,
               bool_or(is_texture) AS is_texture, bool_or(descends) AS descends, bool_or(is_matched) AS is_matched
        FROM listed GROUP BY variant ORDER BY variant LIMIT {MAX_PLOTTED_VARIANTS}""")
    return database.rows("FROM plotted_variants ORDER BY variant")


def _sample_dots(database: Database) -> list[Row]:
    """Takes each variant's worst stimulus, and then one of each source before a second of any.

    Ids are hashes, so ordering by them gives a random sample. The variants that descend share the curves equally.
    """
    n_descending = database.value("SELECT count(*) FROM plotted_variants WHERE descends")
    return database.rows(f"""
        WITH within_source AS (
            SELECT listed.*, id = worst AS is_worst,
                   row_number() OVER (PARTITION BY variant, source ORDER BY is_worst DESC, id) AS rank_in_source
            FROM listed JOIN plotted_variants USING (variant)
        ), within_variant AS (
            SELECT *, row_number() OVER (PARTITION BY variant ORDER BY rank_in_source, is_worst DESC, id) AS rank
            FROM within_source
        )
        SELECT id, source, variant, seed, {", ".join(_PLOTTED)},
               descends AND rank * {n_descending} <= {MAX_CURVES} AS has_curve
        FROM within_variant WHERE rank <= {MAX_DOTS} ORDER BY variant, rank""")


def _whole_rows(database: Database, ids: Set[str]) -> list[Row]:
    database.create("wanted", {"id": "VARCHAR"}, ({"id": stimulus_id} for stimulus_id in ids))
    return database.rows(f"""
        SELECT * REPLACE (strftime(finished_at, '%Y-%m-%d %H:%M:%S UTC') AS finished_at,
                          {shown_variant(database)} AS variant)
        FROM stimuli SEMI JOIN wanted USING (id) ORDER BY source, variant, seed""")


def _without(row: Row, column: str) -> Row:
    return {name: value for name, value in row.items() if name != column}


def _curve_of(row: Row) -> Row:
    return {name: row[name] for name in _CURVE_COLUMNS}


def _members(database: Database, *, is_set: bool) -> list[tuple[str, str, str]] | None:
    """A set's stimuli are listed however many they are, as a choice among them must name each one that it keeps."""
    if not is_set and database.value("SELECT count(*) FROM stimuli") > MAX_MEMBERS:
        return None
    return database.execute("SELECT id, source, image_sha256 FROM stimuli ORDER BY source, id").fetchall()
