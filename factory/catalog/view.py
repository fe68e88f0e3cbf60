"""What a command looks at: a whole output, or only a manifest's current stimuli."""

import hashlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import duckdb

from factory.errors import BadInput, Damaged, path_text
from factory.inputs.manifest.reading import resolve
from factory.inputs.study import revisions
from factory.inputs.study.building import STUDY_LABELS, Study, load_study, within_study
from factory.store import marker, originals, tables
from factory.store.base import Store
from factory.store.database import Database, literal
from factory.store.folders import Location
from factory.store.opening import is_s3, open_store
from factory.store.schema import CATALOG, SPARE

IS_LINEAR = "((params ->> 'linear') IS NOT DISTINCT FROM 'true')"  # SQL for whether a row's masters hold light


@dataclass(frozen=True)
class CatalogView:
    store: Store
    study: Study | None

    def read[Returned](
        self, work: Callable[[Database], Returned], checked: bool = False, hidden: Collection[str] = ()
    ) -> Returned:
        """Calls `work` with the tables `stimuli` and `failures`. They hold every committed row, published or not."""

        def with_tables(database: Database) -> Returned:
            tables.load_failures(database)
            if self.study:
                revisions.as_stored(database, self.study)
                database.execute(f"""
                    CREATE VIEW current AS {within_study("made")};
                    CREATE VIEW failures AS {within_study("unmade", "m.* REPLACE (v.variant AS variant)")};
                    CREATE VIEW current_labels AS {STUDY_LABELS}""")
                tables.define_stimuli(database, "current", "current_labels", "study_variants")
            else:
                _define_open_failures(database)
                tables.define_stimuli(database)
            return work(database)

        return tables.read(self.store, with_tables, checked, hidden)

    def png(self, key: str, sha256: str | None = None) -> bytes:
        """A stimulus with that hash, or else an original, whose name is its hash."""
        if sha256:
            with suppress(FileNotFoundError):
                if hashlib.sha256(data := self.store.get(key)).hexdigest() == sha256:
                    return data
        elif copy := originals.whole_copy(self.store, key) or originals.whole_copy(self.store, SPARE + key):
            return copy
        raise Damaged(key, "damaged" if self.store.exists(key) else "missing")


def _define_open_failures(database: Database) -> None:
    """A failure is over once its picture or its model has changed, and it was tried again."""
    superseded = """WHERE NOT EXISTS (
        FROM (SELECT source, variant, seed, finished_at AS tried_at FROM made
              UNION ALL SELECT source, variant, seed, failed_at FROM unmade) later
        WHERE (later.source, later.variant, later.seed) = (f.source, f.variant, f.seed) AND tried_at > failed_at)"""
    database.execute(f"CREATE VIEW failures AS FROM unmade f {superseded * database.has_rows('FROM unmade')}")


def open_view(target: Location) -> CatalogView:
    text = path_text(target, "the manifest or output")
    if Path(text).name == CATALOG:
        text = text.removesuffix(CATALOG) or "."
    if not is_s3(text) and (Path(text).is_file() or text.lower().endswith((".yaml", ".yml"))):
        study = load_study(Path(text), to_run=False)
        return CatalogView(study.store, study)
    store = open_store(resolve(text, Path()))
    if not marker.is_output(store):
        raise BadInput(f"{text} is neither a manifest nor an output that `factory run` has written to")
    return CatalogView(store, None)


@contextmanager
def users_sql(database: Database, what: str) -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        database.raise_store_error()
        cause = " ".join(str(error).partition("\nLINE ")[0].split())
        raise BadInput(f"{what}: {cause} (the tables are stimuli and failures; text goes in 'single quotes')") from None


def refuse_mixed_versions(database: Database, rows: str, way_out: str) -> None:
    """An output keeps everything ever made there, so two rows under one name may not be comparable."""
    problems = []
    for name, version, what in (
        ("source", "source_sha256", "the picture"),
        ("model", "revision", "the model"),
        ("variant", "weights_sha256", "the weights"),
        ("variant", "params", "the setting"),
    ):
        mixed = f"SELECT {name}, list(DISTINCT {version}) FROM {rows} GROUP BY ALL HAVING count(DISTINCT {version}) > 1"
        for value, versions in database.execute(f"{mixed} ORDER BY 1 LIMIT 10").fetchall():
            problems.append(
                f"{name} {value!r} spans {len(versions)} versions of {what}; give the manifest as the target, "
                f"or {way_out} \"{version} = '{min(versions)}'\""
            )
        if problems:  # the later kinds would mostly repeat it
            raise BadInput(*problems)


def shown_variant(database: Database) -> str:
    """SQL for a variant's name, with its revision wherever an output holds two of its model."""
    mixed = "SELECT list(model) FROM (SELECT model FROM stimuli GROUP BY ALL HAVING min(revision) < max(revision))"
    models = ", ".join(map(literal, database.value(mixed) or ()))
    return f"if(model IN ({models}), variant || ' (revision ' || revision || ')', variant)" if models else "variant"
