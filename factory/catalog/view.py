"""What a command looks at: a whole output, or only a manifest's current stimuli."""

import hashlib
import json
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import duckdb

from factory.errors import BadInput, Damaged, path_text
from factory.inputs.manifest.paths import resolve
from factory.inputs.study import revisions
from factory.inputs.study.building import Study, load_study, within_study
from factory.inputs.study.labels import STUDY_LABELS
from factory.store import originals
from factory.store.folders import Location
from factory.store.records import marker, tables
from factory.store.schema import CATALOG
from factory.store.sql.database import Database, literal
from factory.store.storage.base import Store
from factory.store.storage.opening import is_s3, open_store

IS_LINEAR = "((params ->> 'linear') IS NOT DISTINCT FROM 'true')"  # `is_linear` as SQL


def is_linear(params: str | Mapping[str, object]) -> bool:
    """Whether a stimulus and its original are stored as light, and not as sRGB values.

    `params` is the catalog's column, either as JSON or already parsed.
    """
    values = json.loads(params) if isinstance(params, str) else params
    return values.get("linear") is True


@dataclass(frozen=True)
class CatalogView:
    store: Store
    study: Study | None  # None for a view of the whole output

    def read[Returned](
        self, work: Callable[[Database], Returned], *, checked: bool = False, hidden: Collection[str] = ()
    ) -> Returned:
        """Calls `work` with the tables `stimuli` and `failures`, which hold every committed row, published or not.

        `work` is called again if the output changes while it is read. `Database` explains the options.
        """

        def define_tables_and_work(database: Database) -> Returned:
            tables.load_failures(database)
            if self.study:
                _define_tables_of_study(database, self.study)
            else:
                _define_tables_of_output(database)
            return work(database)

        return tables.read(self.store, define_tables_and_work, checked=checked, hidden=hidden)

    def png(self, key: str, sha256: str | None = None) -> bytes:
        """Reads an image and checks it. A stimulus needs its `sha256`, while an original's key is its hash."""
        if sha256:
            with suppress(FileNotFoundError):
                png = self.store.get(key)
                if hashlib.sha256(png).hexdigest() == sha256:
                    return png
        else:
            for copy_key in originals.keys_of_copies(key):
                if copy := originals.read_if_whole(self.store, copy_key):
                    return copy
        raise self.damage_of(key)

    def damage_of(self, key: str) -> Damaged:
        """Returns the error for a file that could not be read whole."""
        return Damaged(key, "damaged" if self.store.exists(key) else "missing")


def open_view(target: Location) -> CatalogView:
    """`target` is a manifest, an output, or an output's `catalog.parquet`."""
    location = path_text(target, "the manifest or output")
    if location == CATALOG:
        location = "."
    elif Path(location).name == CATALOG:
        location = location.removesuffix(CATALOG)

    if _is_manifest(location):
        study = load_study(Path(location), to_run=False)
        return CatalogView(study.store, study)
    store = open_store(resolve(location, Path()))
    if not marker.is_output(store):
        raise BadInput(f"{location} is neither a manifest nor an output that `factory run` has written to")
    return CatalogView(store, study=None)


def _is_manifest(location: str) -> bool:
    if is_s3(location):
        return False
    return Path(location).is_file() or location.lower().endswith((".yaml", ".yml"))


def _define_tables_of_study(database: Database, study: Study) -> None:
    """The names and labels are those that the manifest has now, even if no run has stored them yet."""
    revisions.as_stored(database, study)
    database.execute(f"CREATE VIEW study_made AS {within_study('made')}")
    database.execute(f"CREATE VIEW study_labels AS {STUDY_LABELS}")
    database.execute(f"CREATE VIEW failures AS {within_study('unmade', 'm.* REPLACE (v.variant AS variant)')}")
    tables.define_stimuli(database, made="study_made", labels="study_labels", names="study_variants")


def _define_tables_of_output(database: Database) -> None:
    failures = "FROM unmade AS failure"
    if database.has_rows("FROM unmade"):
        # A changed picture or model gives a new id. Once that has been tried, the failure under the old id is over.
        failures += """
            WHERE NOT EXISTS (
                FROM (SELECT source, variant, seed, finished_at AS tried_at FROM made
                      UNION ALL
                      SELECT source, variant, seed, failed_at FROM unmade) AS attempt
                WHERE (attempt.source, attempt.variant, attempt.seed) = (failure.source, failure.variant, failure.seed)
                AND tried_at > failed_at)"""
    database.execute(f"CREATE VIEW failures AS {failures}")
    tables.define_stimuli(database)


@contextmanager
def users_sql(database: Database, what: str) -> Iterator[None]:
    """Reports an error in SQL that a user wrote as a problem with `what`, such as "--where"."""
    try:
        with database.unwrapping_store_errors():
            yield
    except duckdb.Error as error:
        without_excerpt = str(error).partition("\nLINE ")[0]  # the excerpt would show our SQL around the user's
        cause = " ".join(without_excerpt.split())
        raise BadInput(f"{what}: {cause} (the tables are stimuli and failures; text goes in 'single quotes')") from None


def define_chosen(database: Database, columns: str, where: str | None) -> None:
    """Defines the table `chosen`, with these columns of the stimuli that pass a user's --where."""
    condition = where if where else "true"
    with users_sql(database, "--where"):
        # The line break ends any `-- comment` in the condition.
        database.execute(f"CREATE TABLE chosen AS SELECT {columns} FROM stimuli WHERE ({condition}\n)")


def nothing_chosen(where: str | None) -> BadInput:
    return BadInput(f"--where {where!r} keeps no stimuli" if where else "there are no stimuli yet")


def refuse_mixed_versions(database: Database, rows: str, way_out: str) -> None:
    """Refuses rows in which one name stands for several things, as an output keeps everything ever made there.

    `rows` is a table or a query in parentheses. `way_out` says where to put a condition, such as "add --where".
    """
    for name_column, version_column, what_differs in (
        ("source", "source_sha256", "the picture"),
        ("model", "revision", "the model"),
        ("variant", "weights_sha256", "the weights"),
        ("variant", "params", "the setting"),
    ):
        mixed = database.execute(f"""
            SELECT {name_column}, list(DISTINCT {version_column}) FROM {rows}
            GROUP BY ALL HAVING count(DISTINCT {version_column}) > 1 ORDER BY {name_column} LIMIT 10""").fetchall()
        problems = [
            f"{name_column} {name!r} spans {len(versions)} versions of {what_differs}; give the manifest as the "
            f"target, or {way_out} \"{version_column} = '{min(versions)}'\""
            for name, versions in mixed
        ]
        if problems:  # the later checks would mostly repeat these
            raise BadInput(*problems)


def shown_variant(database: Database) -> str:
    """Returns SQL for a variant's name, with its revision wherever the stimuli are of two revisions of its model."""
    mixed_models = database.values("SELECT model FROM stimuli GROUP BY model HAVING min(revision) < max(revision)")
    if not mixed_models:
        return "variant"
    models = ", ".join(literal(model) for model in mixed_models)
    return f"if(model IN ({models}), variant || ' (revision ' || revision || ')', variant)"
