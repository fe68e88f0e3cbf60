"""Cuts a selection down to equal numbers of stimuli in each cell. A cell is one combination of the labels' values."""

from collections import Counter
from collections.abc import Sequence
from operator import itemgetter

from factory.catalog.view import users_sql
from factory.errors import BadInput
from factory.sets.selection.expected import ExpectedGroups, column_list
from factory.store.sql.database import Database, Row, identifier


def balance(database: Database, labels: Sequence[str], expected: ExpectedGroups) -> None:
    """Leaves in the table `picked` as many stimuli of each cell as the smallest cell has, within each variant.

    Every group's best stimulus stays before any group's second best.
    """
    labels = list(dict.fromkeys(labels))
    columns = column_list(labels)
    # Each stratum is balanced by itself. When the variants themselves are balanced, the whole set is one stratum.
    stratum = "''" if "variant" in labels or "model" in labels else "variant"

    cells = " CROSS JOIN ".join(f"({_required_values(database, label, expected)})" for label in labels)
    values_as_text = ", ".join(f"{identifier(label)}::VARCHAR" for label in labels)
    database.execute(f"""
        CREATE TABLE cell_sizes AS
        SELECT stratum, [{values_as_text}] AS cell, count(id) AS n
        FROM (SELECT DISTINCT {stratum} AS stratum FROM picked)
        CROSS JOIN {cells}
        LEFT JOIN (SELECT id, {stratum} AS stratum, {columns} FROM picked) USING (stratum, {columns})
        GROUP BY stratum, {columns}""")
    _refuse_empty_cells(database, labels)

    database.execute(f"""
        CREATE OR REPLACE TABLE picked AS
        SELECT id FROM picked
        JOIN (SELECT stratum, min(n) AS smallest FROM cell_sizes GROUP BY stratum) ON {stratum} = stratum
        QUALIFY row_number() OVER (PARTITION BY stratum, {columns} ORDER BY rank_in_group, score, id) <= smallest""")


def _required_values(database: Database, label: str, expected: ExpectedGroups) -> str:
    """SQL for those values of a label that must all have stimuli."""
    column = identifier(label)
    unlabeled_source = database.value(f"SELECT min(source) FROM picked WHERE {column} IS NULL")
    if unlabeled_source:
        raise BadInput(f'{unlabeled_source} has no {label}; label it, or add --where "{label} IS NOT NULL"')

    values = f"SELECT {column} FROM picked UNION SELECT {column} {expected.sql([label])} AND {column} IS NOT NULL"
    with users_sql(database, "--where"):
        count = database.value(f"SELECT count(*) FROM ({values})")
    if count < 2:
        # One value alone is no balance. Requiring every value makes the refusal show which ones are lacking.
        return f"SELECT DISTINCT {column} FROM stimuli WHERE {column} IS NOT NULL"
    return values


def _refuse_empty_cells(database: Database, labels: Sequence[str]) -> None:
    unbalanced = database.rows("""
        SELECT stratum, list((cell, n) ORDER BY cell)[:40] AS sizes FROM cell_sizes
        GROUP BY stratum HAVING min(n) = 0 OR count(*) = 1
        ORDER BY stratum LIMIT 1""")
    if not unbalanced:
        return
    stratum = unbalanced[0]["stratum"] or "the pick"
    sizes = ", ".join(f"{' with '.join(map(repr, cell))}: {count:,}" for cell, count in unbalanced[0]["sizes"])
    raise BadInput(
        f"{' by '.join(labels)} cannot be balanced, as {stratum} is left with {sizes}. There must be at least two "
        "values, and each needs stimuli. Loosen --where, or have it leave a value out by name."
    )


def count_by_cell(rows: Sequence[Row], labels: Sequence[str]) -> dict[object, int]:
    """Counts the rows in each cell. A cell is given as the value of one label, or as a tuple for several labels."""
    if not labels:
        return {}
    cell_of = itemgetter(*labels)
    counts = Counter(cell_of(row) for row in rows)
    return dict(sorted(counts.items()))


def cell_name(cell: object) -> str:
    """Words a key of `count_by_cell`, as in `animate with big`."""
    if isinstance(cell, tuple):
        return " with ".join(map(str, cell))
    return str(cell)
