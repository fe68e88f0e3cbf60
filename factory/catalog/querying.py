"""Reading the catalog: whole, by SQL, or as a run's status."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from factory.catalog.view import open_view, shown_variant, users_sql
from factory.errors import BadInput
from factory.store import activity
from factory.store.database import Database, Row
from factory.store.folders import Location
from factory.synthesis.registry import MODELS

if TYPE_CHECKING:
    import pyarrow


# A batch's rows end together, and share its time. Only the time in which some batch was under way counts.
_RATE = """
    WITH batches AS (
        SELECT ended - sum(total_seconds) AS began, ended, count(*) AS made FROM timings
        WHERE ended > (SELECT max(ended) FROM timings) - 600 GROUP BY ended, host
    ), spans AS (
        SELECT *, max(ended) OVER (ORDER BY began ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS covered
        FROM batches
    )
    SELECT 60 * sum(made) / nullif(sum(greatest(0, ended - greatest(began, covered))), 0) AS rate,
           strftime(to_timestamp(max(ended)), '%Y-%m-%d %H:%M:%S UTC') AS last FROM spans"""


def query(target: Location, sql: str) -> pyarrow.Table:
    """DuckDB's SQL over the tables `stimuli` and `failures`."""
    if not sql.strip("; \n\t"):
        raise BadInput('the query is empty; try "SELECT variant, count(*) FROM stimuli GROUP BY variant"')

    def ask(database: Database) -> pyarrow.Table:
        with users_sql(database, "the query"):
            result = database.connection.sql(sql)
            if result is None:
                raise BadInput("the query returns no rows; end it with a SELECT, as nothing can change the catalog")
            return result.to_arrow_table()

    return open_view(target).read(ask)


def read_catalog(target: Location) -> pyarrow.Table:
    """One row for each committed stimulus, by source, variant and seed. `.to_pandas()` gives a data frame."""
    table = query(target, "FROM stimuli")
    return table.sort_by([(name, "ascending") for name in ("source", "variant", "seed", "id")])


@dataclass
class Status:
    output: str
    variants: list[Row]  # variant, made, failed, mean seconds; and total, where a manifest says so
    per_minute: float | None  # while anything was being made, in the last ten minutes in which it was
    last_finished: str | None
    errors: list[Row]  # error, count, and an example's source and variant
    runs: list[dict[str, Any]]  # the progress of those under way, anywhere
    remarks: list[str]

    @property
    def made(self) -> int:
        return sum(row["made"] for row in self.variants)

    @property
    def failed(self) -> int:
        return sum(row["failed"] for row in self.variants)


def status(target: Location) -> Status:
    view = open_view(target)

    def summarize(database: Database) -> Status:
        each = view.study.total // len(view.study.variants) if view.study else "NULL"
        name = shown_variant(database)
        database.execute(f"""CREATE TABLE timings AS
                             SELECT {name} AS variant, total_seconds, host, epoch(finished_at) AS ended FROM stimuli""")
        asked = f"(SELECT {name} AS variant FROM study_variants)" if view.study else "(SELECT '' AS variant LIMIT 0)"
        variants = database.rows(f"""
            SELECT variant, coalesce(made, 0) AS made, coalesce(failed, 0) AS failed, {each} AS total, seconds
            FROM (SELECT variant, count(*) AS made, avg(total_seconds) AS seconds FROM timings GROUP BY ALL)
            FULL JOIN (SELECT {name} AS variant, count(*) AS failed FROM failures GROUP BY ALL) USING (variant)
            FULL JOIN {asked} USING (variant) ORDER BY variant""")
        (recent,) = database.rows(_RATE)
        errors = database.rows("""
            SELECT error, count(*) AS count, min(source) AS source, arg_min(variant, source) AS variant
            FROM failures GROUP BY error ORDER BY count DESC, error LIMIT 10""")
        earlier = [
            f"{model} is at revision {MODELS[model].revision} now; {count:,} stimuli here are of revision {revision}"
            for model, revision, count in database.execute(
                "SELECT model, revision, count(*) FROM stimuli GROUP BY ALL ORDER BY ALL"
            ).fetchall()
            if model in MODELS and revision < MODELS[model].revision
        ]
        runs = activity.progress_of_runs(view.store)
        return Status(view.store.location, variants, recent["rate"], recent["last"], errors, runs, earlier)

    return view.read(summarize)
