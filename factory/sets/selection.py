"""Which rows a pick takes, and which groups it leaves short."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import itemgetter

from factory.catalog.view import refuse_mixed_versions, users_sql
from factory.errors import BadInput, unknown
from factory.sets import choices
from factory.sets.choices import Mark
from factory.sets.naming_counts import Naming, naming_task
from factory.store.database import Database, Row, identifier, literal
from factory.store.schema import RECIPE, SOURCE
from factory.synthesis.registry import MODELS
from factory.synthesis.settings.objects import OfObject

MAX_PICKED = 200_000
_DESCRIPTIVE = (*SOURCE, *RECIPE, "variant")  # with the labels, what all seeds of a source and variant share


@dataclass(frozen=True)
class Rule:
    where: str | None
    best: int | None
    by: str | None
    per: tuple[str, ...]
    balance: tuple[str, ...]
    marks: tuple[Mark, ...] = ()


@dataclass(frozen=True)
class Selection:
    rule: Rule  # with the columns under their full names
    rows: list[Row]
    short: list[Row]  # the groups with fewer than asked for, each with the number `picked`
    failed: int  # the syntheses that gave no stimulus
    candidates: int  # the stimuli that there were to pick from
    passing: int  # those that met `where` and the choice
    disguise_order: str  # the column by which disguised objects are ranked, unless the rule says
    naming: Naming | None
    remarks: list[str]  # on marks of the choice that match nothing


def _with_known_columns(database: Database, rule: Rule) -> Rule:
    """A label may be named without its `label_`."""
    columns = database.columns("FROM stimuli")

    def known(name: str) -> str:
        if name not in columns and f"label_{name}" not in columns:
            raise BadInput(unknown("column", name, columns))
        return name if name in columns else f"label_{name}"

    return replace(rule, per=tuple(map(known, rule.per)), balance=tuple(map(known, rule.balance)))


def select(database: Database, rule: Rule, has_study: bool) -> Selection:
    rule = _with_known_columns(database, rule)
    columns = database.columns("FROM stimuli")
    if rule.best is not None and rule.best < 1:
        raise BadInput(f"--best must be at least 1, not {rule.best}")
    where, per = f"({rule.where or 'true'}\n)", ", ".join(map(identifier, rule.per))
    remarks: list[str] = []
    if rule.marks:
        chosen, remarks = choices.apply_marks(database, rule.marks)
        where = f"({where} AND {chosen})"
    kept = ", ".join(map(identifier, dict.fromkeys(["id", *_DESCRIPTIVE, *rule.per, *rule.balance])))
    with users_sql(database, "--where"):
        disguise_order = _disguise_order(database, where)
    by = rule.by or f"if({_is_disguise()}, {disguise_order}, loss_after_matching)"
    with users_sql(database, "--by"):
        database.execute(f"DESCRIBE SELECT ({by}\n) FROM stimuli")
    with users_sql(database, "--where" if rule.where else "--by"):
        database.execute(f"CREATE TABLE passing AS SELECT {kept}, ({by}\n) AS score FROM stimuli WHERE {where}")
    total = database.value("SELECT count(*) FROM stimuli")
    passing = database.value("SELECT count(*) FROM passing")
    if not passing:
        how = " with ".join([f"--where {rule.where!r}"] * bool(rule.where) + ["--choice"] * bool(rule.marks))
        raise BadInput(f"{how} keeps none of the {total} stimuli" if total else "there are no stimuli yet")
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
        _balance(database, {name: _wanted((name,), where, columns, has_study) for name in rule.balance})
    rows = database.rows("""
        SELECT * EXCLUDE (loss_curve, loss_curve_iterations)
                 REPLACE (strftime(finished_at, '%Y-%m-%dT%H:%M:%SZ') AS finished_at)
        FROM stimuli SEMI JOIN picked USING (id) ORDER BY source, variant, seed""")
    failed = database.value("SELECT count(*) FROM failures")
    return Selection(rule, rows, short, failed, total, passing, disguise_order, naming_task(database), remarks)


def is_disguise(model: str) -> bool:
    """Whether a model is meant to make an object hard to name. Its closest match is then its worst stimulus."""
    return model in MODELS and issubclass(MODELS[model], OfObject)


def _is_disguise() -> str:
    return f"model IN ({', '.join(literal(model) for model in MODELS if is_disguise(model))})"


def _disguise_order(database: Database, where: str) -> str:
    """The best measure of likeness that all of them have. Small images have none, and go by their seeds."""
    for column in "likeness", "ms_ssim":
        if not database.has_rows(f"FROM stimuli WHERE {where} AND {_is_disguise()} AND {column} IS NULL"):
            return column
    return "seed"


def counts_of(rows: Sequence[Row], columns: Sequence[str]) -> dict[object, int]:
    """By the value of one column, or by a tuple of several."""
    return dict(sorted(Counter(map(itemgetter(*columns), rows)).items())) if columns else {}


def cell_name(cell: object) -> str:
    """For a key of `counts_of`."""
    return " with ".join(map(str, cell)) if isinstance(cell, tuple) else str(cell)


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


def _values(database: Database, label: str, wanted: str) -> str:
    """SQL for the values of a label that must all have stimuli."""
    column = identifier(label)
    if unlabelled := database.value(f"SELECT min(source) FROM picked WHERE {column} IS NULL"):
        raise BadInput(f'{unlabelled} has no {label}; label it, or add --where "{label} IS NOT NULL"')
    values = f"SELECT {column} FROM picked UNION SELECT {column} {wanted} AND {column} IS NOT NULL"
    with users_sql(database, "--where"):
        if database.value(f"SELECT count(*) FROM ({values})") < 2:  # to leave one value is never to balance
            values = f"SELECT DISTINCT {column} FROM stimuli WHERE {column} IS NOT NULL"
    return values


def _balance(database: Database, wanted: dict[str, str]) -> None:
    """Every combination of the labels' values, within each variant. Every group's best stays before any second best."""
    columns = ", ".join(map(identifier, wanted))
    as_text = ", ".join(f"{identifier(label)}::VARCHAR" for label in wanted)
    within = "NULL" if wanted.keys() & {"variant", "model"} else "variant"
    cells = " CROSS JOIN ".join(f"({_values(database, *pair)})" for pair in wanted.items())
    database.execute(f"""
        CREATE TABLE counts AS SELECT part, [{as_text}] AS cell, count(id) AS n
        FROM (SELECT DISTINCT coalesce({within}, '') AS part FROM picked) CROSS JOIN {cells}
        LEFT JOIN (SELECT id, coalesce({within}, '') AS part, {columns} FROM picked) USING (part, {columns})
        GROUP BY part, {columns}""")
    for part in database.rows("""SELECT part, list((cell, n) ORDER BY cell)[:40] AS counts FROM counts
                                 GROUP BY part HAVING min(n) = 0 OR count(*) = 1 ORDER BY part LIMIT 1"""):
        counts = ", ".join(f"{' with '.join(map(repr, cell))}: {count:,}" for cell, count in part["counts"])
        raise BadInput(
            f"{' by '.join(wanted)} cannot be balanced, as {part['part'] or 'the pick'} is left with {counts}; it "
            "takes stimuli of every value, and two at least. Loosen --where, or have it leave a value out by name."
        )
    database.execute(f"""
        CREATE OR REPLACE TABLE picked AS SELECT id FROM picked
        JOIN (SELECT part, min(n) AS n FROM counts GROUP BY ALL) ON coalesce({within}, '') = part
        QUALIFY row_number() OVER (PARTITION BY part, {columns} ORDER BY place, score, id) <= n""")
