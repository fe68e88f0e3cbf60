"""Which rows a pick takes, and which groups it leaves short."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from factory.errors import BadInput, unknown
from factory.experiment.catalog_view import refuse_mixed_versions, users_sql
from factory.store.database import Database, Row, identifier
from factory.store.schema import RECIPE, SOURCE

MAX_PICKED = 200_000
_DESCRIPTIVE = (*SOURCE, *RECIPE, "variant")  # with the labels, what all seeds of a source and variant share


@dataclass(frozen=True)
class Rule:
    where: str | None
    best: int | None
    by: str
    per: tuple[str, ...]
    balance: str | None


def select(database: Database, rule: Rule, has_study: bool) -> tuple[list[Row], list[Row]]:
    """The picked rows; and the groups with fewer than asked for, each with the number `picked`."""
    columns = database.columns("FROM stimuli")
    for name in (*rule.per, *filter(None, [rule.balance])):
        if name not in columns:
            raise BadInput(unknown("column", name, columns))
    if rule.best is not None and rule.best < 1:
        raise BadInput(f"--best must be at least 1, not {rule.best}")
    where, per = f"({rule.where or 'true'}\n)", ", ".join(map(identifier, rule.per))
    kept = ", ".join(map(identifier, dict.fromkeys(["id", *_DESCRIPTIVE, *rule.per, rule.balance or "id"])))
    with users_sql(database, "--by"):
        database.execute(f"DESCRIBE SELECT ({rule.by}\n) FROM stimuli")
    with users_sql(database, "--where" if rule.where else "--by"):
        database.execute(f"CREATE TABLE passing AS SELECT {kept}, ({rule.by}\n) AS score FROM stimuli WHERE {where}")
    if not database.value("SELECT count(*) FROM passing"):
        total = database.value("SELECT count(*) FROM stimuli")
        raise BadInput(
            f"--where {rule.where!r} keeps none of the {total} stimuli" if total else "there are no stimuli yet"
        )
    refuse_mixed_versions(database, "passing", "add --where")

    ranked = f"score IS NOT NULL QUALIFY place <= {rule.best}" if rule.best else "true"
    database.execute(f"""
        CREATE TABLE picked AS SELECT *, row_number() OVER (PARTITION BY {per} ORDER BY score, id) AS place
        FROM passing WHERE {ranked}""")
    if not (count := database.value("SELECT count(*) FROM picked")):
        raise BadInput(f"--by {rule.by!r} is null for every stimulus that passes, so none can be ranked")
    if count > MAX_PICKED:
        raise BadInput(
            f"{count:,} stimuli are over the limit of {MAX_PICKED:,} in a set; narrow it with --best or --where"
        )
    short = _short_groups(database, rule, where, columns, has_study)
    if rule.balance:
        _balance(database, rule.balance, _wanted((rule.balance,), where, columns, has_study))
    rows = database.rows("""
        SELECT * EXCLUDE (loss_curve, loss_curve_iterations)
                 REPLACE (strftime(finished_at, '%Y-%m-%dT%H:%M:%SZ') AS finished_at)
        FROM stimuli SEMI JOIN picked USING (id) ORDER BY source, variant, seed""")
    return rows, short


def counts_of(rows: Sequence[Row], column: str | None) -> dict[object, int]:
    return dict(sorted(Counter(row[column] for row in rows).items())) if column else {}


def _wanted(names: Sequence[str], where: str, columns: list[str], has_study: bool) -> str:
    """SQL for the values that these columns take, apart from those that `where` rejects whatever the rest may be."""
    rows = "stimuli"
    if has_study and all(name in _DESCRIPTIVE or name.startswith("label_") for name in names):
        # Also those of which nothing has been made yet.
        has_labels = any(name.startswith("label_") for name in columns)
        labels = "LEFT JOIN label_columns USING (source, source_sha256)" * has_labels
        rows = f"study_sources {labels} CROSS JOIN study_variants"
    groups = f"SELECT DISTINCT {', '.join(map(identifier, names))} FROM {rows}"
    return f"FROM ((FROM stimuli LIMIT 0) UNION ALL BY NAME ({groups})) stimuli WHERE {where} IS NOT false"


def _short_groups(database: Database, rule: Rule, where: str, columns: list[str], has_study: bool) -> list[Row]:
    """With its scores unknown, a group that `where` still rejects was left out on purpose, and is not short."""
    shared = [name for name in columns if name in (*_DESCRIPTIVE, *rule.per) or name.startswith("label_")]
    per = ", ".join(map(identifier, rule.per))
    with users_sql(database, "--where"):
        return database.rows(f"""
            SELECT {per}, sum(n)::INTEGER AS picked FROM (
                SELECT DISTINCT {per}, 0 AS n {_wanted(shared, where, columns, has_study)}
            UNION ALL SELECT {per}, 1 FROM picked)
            GROUP BY ALL HAVING sum(n) < {rule.best or 1} ORDER BY ALL""")


def _balance(database: Database, label: str, wanted: str) -> None:
    """Within each variant. Every group's best stays before any group's second best."""
    column = identifier(label)
    if unlabelled := database.value(f"SELECT min(source) FROM picked WHERE {column} IS NULL"):
        raise BadInput(f'{unlabelled} has no {label}; label it, or add --where "{label} IS NOT NULL"')
    within = "NULL" if label in ("variant", "model") else "variant"
    values = f"SELECT {column} AS value FROM picked UNION SELECT {column} {wanted} AND {column} IS NOT NULL"
    with users_sql(database, "--where"):
        if database.value(f"SELECT count(*) FROM ({values})") < 2:  # to leave one value is never to balance
            values = f"SELECT DISTINCT {column} AS value FROM stimuli WHERE {column} IS NOT NULL"
        database.execute(f"""
            CREATE TABLE counts AS SELECT part, value, count(id) AS n
            FROM (SELECT DISTINCT {within} AS part FROM picked) CROSS JOIN ({values})
            LEFT JOIN picked ON {within} IS NOT DISTINCT FROM part AND {column} = value GROUP BY ALL""")
    for part in database.rows("""SELECT part, list((value, n) ORDER BY value)[:40] AS counts FROM counts
                                 GROUP BY part HAVING min(n) = 0 OR count(*) = 1 ORDER BY part LIMIT 1"""):
        counts = ", ".join(f"{value!r}: {count:,}" for value, count in part["counts"])
        raise BadInput(
            f"{label} cannot be balanced, as {part['part'] or 'the pick'} is left with {counts}; it takes stimuli of "
            f"every value, and two values at least. Loosen --where, or have it leave a value out by name."
        )
    database.execute(f"""
        CREATE OR REPLACE TABLE picked AS SELECT id FROM picked
        JOIN (SELECT part, min(n) AS n FROM counts GROUP BY ALL) ON {within} IS NOT DISTINCT FROM part
        QUALIFY row_number() OVER (PARTITION BY part, {column} ORDER BY place, score, id) <= n""")
