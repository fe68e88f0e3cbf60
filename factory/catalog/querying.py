"""Reads the catalog: whole, by SQL, or as the status of the work."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from factory.catalog.view import CatalogView, open_view, shown_variant, users_sql
from factory.errors import BadInput
from factory.inputs.study.building import Study
from factory.store import activity
from factory.store.folders import Location
from factory.store.sql.database import Database, Row
from factory.synthesis.registry import MODELS

if TYPE_CHECKING:
    import pyarrow

_RATE_WINDOW_SECONDS = 600


def query(target: Location, sql: str) -> pyarrow.Table:
    """Runs DuckDB's SQL over the tables `stimuli` and `failures`."""
    if not sql.strip("; \n\t"):
        raise BadInput('the query is empty; try "SELECT variant, count(*) FROM stimuli GROUP BY variant"')

    def run_query(database: Database) -> pyarrow.Table:
        with users_sql(database, "the query"):
            result = database.connection.sql(sql)
            if result is None:
                raise BadInput("the query returns no rows; end it with a SELECT, as nothing can change the catalog")
            return result.to_arrow_table()

    return open_view(target).read(run_query)


def read_catalog(target: Location) -> pyarrow.Table:
    """Returns a row for each stimulus, sorted by source, variant and seed. `.to_pandas()` gives a data frame."""
    table = query(target, "FROM stimuli")
    return table.sort_by([(name, "ascending") for name in ("source", "variant", "seed", "id")])


@dataclass
class Status:
    output: str
    variants: list[Row]  # with variant, made, failed, total (None without a manifest), and the mean seconds
    per_minute: float | None  # stimuli per minute of work, over the ten minutes before the last was finished
    last_finished: str | None
    errors: list[Row]  # the ten commonest, with error, count, and the source and variant of an example
    runs: list[dict[str, Any]]  # the progress of each run that is under way, on any machine
    remarks: list[str]

    @property
    def made(self) -> int:
        return sum(row["made"] for row in self.variants)

    @property
    def failed(self) -> int:
        return sum(row["failed"] for row in self.variants)


def status(target: Location) -> Status:
    """Counts what is made and what has failed, also while a run is going on."""
    view = open_view(target)
    return view.read(lambda database: _status(database, view))


def _status(database: Database, view: CatalogView) -> Status:
    variant_sql = shown_variant(database)
    # The counts and the rate share this table, so that the journal is read once for both.
    database.execute(f"""
        CREATE TABLE timings AS
        SELECT {variant_sql} AS variant, total_seconds, host, epoch(finished_at) AS ended FROM stimuli""")
    return Status(
        output=view.store.location,
        variants=_counts_by_variant(database, view.study, variant_sql),
        per_minute=_stimuli_per_minute(database),
        last_finished=database.value("SELECT strftime(to_timestamp(max(ended)), '%Y-%m-%d %H:%M:%S UTC') FROM timings"),
        errors=_commonest_errors(database),
        runs=activity.progress_of_runs(view.store),
        remarks=_remarks_on_old_revisions(database),
    )


def _counts_by_variant(database: Database, study: Study | None, variant_sql: str) -> list[Row]:
    counts = f"""
        (SELECT variant, count(*) AS made, avg(total_seconds) AS seconds FROM timings GROUP BY ALL)
        FULL JOIN (SELECT {variant_sql} AS variant, count(*) AS failed FROM failures GROUP BY ALL) USING (variant)"""
    total = "NULL"
    if study:
        # A variant of which nothing has been tried gets a row too.
        counts += f" FULL JOIN (SELECT {variant_sql} AS variant FROM study_variants) USING (variant)"
        total = str(study.total // len(study.variants))
    return database.rows(f"""
        SELECT variant, coalesce(made, 0) AS made, coalesce(failed, 0) AS failed, {total} AS total, seconds
        FROM {counts} ORDER BY variant""")


def _stimuli_per_minute(database: Database) -> float | None:
    """Counts only the time in which some batch was under way, and counts it once where batches overlap."""
    # The stimuli of a batch end at the same moment on the same host, and their seconds add up to the batch's.
    return database.value(f"""
        WITH batches AS (
            SELECT ended - sum(total_seconds) AS began, ended, count(*) AS n_stimuli FROM timings
            WHERE ended > (SELECT max(ended) FROM timings) - {_RATE_WINDOW_SECONDS}
            GROUP BY ended, host
        ), with_busy_seconds AS (
            SELECT n_stimuli,
                   max(ended) OVER (ORDER BY began ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS counted_until,
                   greatest(0, ended - greatest(began, counted_until)) AS busy_seconds
            FROM batches
        )
        SELECT 60 * sum(n_stimuli) / nullif(sum(busy_seconds), 0) FROM with_busy_seconds""")


def _commonest_errors(database: Database) -> list[Row]:
    return database.rows("""
        SELECT error, count(*) AS count, min(source) AS source, arg_min(variant, source) AS variant
        FROM failures GROUP BY error ORDER BY count DESC, error LIMIT 10""")


def _remarks_on_old_revisions(database: Database) -> list[str]:
    counts = database.execute("SELECT model, revision, count(*) FROM stimuli GROUP BY ALL ORDER BY ALL").fetchall()
    remarks = []
    for model, revision, count in counts:
        if model in MODELS and revision < MODELS[model].revision:
            current = MODELS[model].revision
            remarks.append(f"{model} is at revision {current} now; {count:,} stimuli here are of revision {revision}")
    return remarks
