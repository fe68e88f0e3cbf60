"""Applies a rule to a catalog. The table `stimuli` is narrowed to `passing`, and that is narrowed to `picked`."""

from dataclasses import dataclass

from factory.catalog.view import refuse_mixed_versions, users_sql
from factory.errors import BadInput
from factory.sets.selection.balancing import balance
from factory.sets.selection.expected import SHARED_BY_SEEDS, ExpectedGroups, column_list, is_shared_by_seeds
from factory.sets.selection.marks import apply_marks
from factory.sets.selection.naming_counts import NamingCounts, count_naming_answers
from factory.sets.selection.rule import Rule
from factory.store.sql.database import Database, Row, literal
from factory.synthesis.registry import MODELS
from factory.synthesis.settings.objects import OfObject

MAX_PICKED = 200_000


@dataclass(frozen=True, kw_only=True)
class Selection:
    rule: Rule  # with its columns under their full names
    rows: list[Row]  # of the stimuli that are picked
    short_groups: list[Row]  # those with fewer stimuli than asked for, each with its number under `picked`
    n_failed: int  # syntheses that gave no stimulus
    n_made: int  # stimuli that there were to pick from
    n_passing: int  # stimuli that met --where and --choice
    likeness_column: str  # by which disguised objects are ranked, unless the rule has a `by`
    naming: NamingCounts | None
    remarks: list[str]  # on marks that match nothing


def select(database: Database, rule: Rule, *, has_study: bool) -> Selection:
    """`has_study` says whether the catalog was opened through its manifest."""
    columns = database.columns("FROM stimuli")
    rule = rule.with_full_column_names(columns)
    if rule.best is not None and rule.best < 1:
        raise BadInput(f"--best must be at least 1, not {rule.best}")

    condition = _in_parentheses(rule.where or "true")
    remarks = []
    if rule.marks:
        choice = apply_marks(database, rule.marks)
        condition = f"({condition} AND {choice.condition})"
        remarks = choice.remarks

    likeness_column = _likeness_column(database, condition)
    score = rule.by or f"if({_disguises_sql()}, {likeness_column}, loss_after_matching)"
    _create_passing(database, rule, condition, score)
    _create_picked(database, rule)

    expected = ExpectedGroups(condition, columns, has_study=has_study)
    short_groups = _short_groups(database, rule, expected)
    if rule.balance:
        balance(database, rule.balance, expected)

    return Selection(
        rule=rule,
        rows=_picked_rows(database),
        short_groups=short_groups,
        n_failed=_count_rows(database, "failures"),
        n_made=_count_rows(database, "stimuli"),
        n_passing=_count_rows(database, "passing"),
        likeness_column=likeness_column,
        naming=count_naming_answers(database),
        remarks=remarks,
    )


def is_disguise(model: str) -> bool:
    """Whether a model is meant to make an object hard to name. Its closest match is then its worst stimulus."""
    return model in MODELS and issubclass(MODELS[model], OfObject)


def _disguises_sql() -> str:
    models = ", ".join(literal(model) for model in MODELS if is_disguise(model))
    return f"model IN ({models})"


def _in_parentheses(users_expression: str) -> str:
    """The line break keeps a `--` comment at the expression's end from swallowing the parenthesis."""
    return f"({users_expression}\n)"


def _count_rows(database: Database, table: str) -> int:
    return database.value(f"SELECT count(*) FROM {table}")


def _likeness_column(database: Database, condition: str) -> str:
    """The best measure of likeness that all disguised objects have. Small images have none, and go by their seeds."""
    with users_sql(database, "--where"):
        for column in "likeness", "ms_ssim":
            if not database.has_rows(f"FROM stimuli WHERE {condition} AND {_disguises_sql()} AND {column} IS NULL"):
                return column
    return "seed"


def _create_passing(database: Database, rule: Rule, condition: str, score: str) -> None:
    """The table `passing` has the stimuli that meet the condition, each with its `score`."""
    score = _in_parentheses(score)
    with users_sql(database, "--by"):
        database.execute(f"DESCRIBE SELECT {score} FROM stimuli")

    columns = list(dict.fromkeys(["id", *SHARED_BY_SEEDS, *rule.per, *rule.balance]))
    with users_sql(database, "--where" if rule.where else "--by"):
        database.execute(
            f"CREATE TABLE passing AS SELECT {column_list(columns)}, {score} AS score FROM stimuli WHERE {condition}"
        )
    if not database.has_rows("FROM passing"):
        raise BadInput(_why_none_passes(rule, _count_rows(database, "stimuli")))
    refuse_mixed_versions(database, "passing", "add --where")


def _why_none_passes(rule: Rule, n_made: int) -> str:
    if not n_made:
        return "there are no stimuli yet"
    options = []
    if rule.where:
        options.append(f"--where {rule.where!r}")
    if rule.marks:
        options.append("--choice")
    return f"{' with '.join(options)} keeps none of the {n_made} stimuli"


def _create_picked(database: Database, rule: Rule) -> None:
    """The table `picked` has the best of each group in `passing`, or all of them, each with its `rank_in_group`."""
    only_best = f"WHERE score IS NOT NULL QUALIFY rank_in_group <= {rule.best}" if rule.best else ""
    database.execute(f"""
        CREATE TABLE picked AS
        SELECT *, row_number() OVER (PARTITION BY {column_list(rule.per)} ORDER BY score, id) AS rank_in_group
        FROM passing {only_best}""")
    count = _count_rows(database, "picked")
    if not count:
        raise BadInput(f"--by {rule.by!r} is null for every stimulus that passes, so none can be ranked")
    if count > MAX_PICKED:
        raise BadInput(
            f"{count:,} stimuli are over the limit of {MAX_PICKED:,} in a set; narrow it with --best or --where"
        )


def _short_groups(database: Database, rule: Rule, expected: ExpectedGroups) -> list[Row]:
    """The expected groups that have fewer stimuli in `picked` than were asked for."""
    group_columns = [name for name in expected.columns if is_shared_by_seeds(name) or name in rule.per]
    per = column_list(rule.per)
    with users_sql(database, "--where"):
        return database.rows(f"""
            SELECT {per}, sum(n)::INTEGER AS picked
            FROM (
                SELECT DISTINCT {per}, 0 AS n {expected.sql(group_columns)}
                UNION ALL
                SELECT {per}, 1 AS n FROM picked
            )
            GROUP BY ALL HAVING sum(n) < {rule.best or 1} ORDER BY ALL""")


def _picked_rows(database: Database) -> list[Row]:
    """The catalog's rows, with only such values as fit into a CSV file."""
    return database.rows("""
        SELECT * EXCLUDE (loss_curve, loss_curve_iterations)
                 REPLACE (strftime(finished_at, '%Y-%m-%dT%H:%M:%SZ') AS finished_at)
        FROM stimuli SEMI JOIN picked USING (id) ORDER BY source, variant, seed""")
