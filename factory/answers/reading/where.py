"""`--where`: a condition in SQL on the rows of the files."""

from collections.abc import Sequence

from factory.answers.reading.cells import is_missing, read_number
from factory.answers.records import Cells
from factory.catalog.csv_files import unguarded
from factory.errors import BadInput

_NULL_IN_TEXT = ("", "null", "NA", "n/a")  # fewer than `is_missing` knows, as `none` may be the name of a condition
_MOST_COLUMNS_NAMED = 80
# The condition can see the table of answers, and neither files, nor the network, nor Python's variables.
_DUCKDB_SETTINGS: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "enable_external_access": False,
}


def meets_condition(rows: Sequence[Cells], condition: str) -> list[bool]:
    """Returns for each row whether the condition is true. A column that a row's file lacks is null."""
    import duckdb
    import pyarrow

    columns = list(dict.fromkeys(name for cells in rows for name in cells))
    table: dict[str, Sequence[object]] = {"#": range(len(rows))}
    for name in columns:
        if name in condition.lower():  # converting the others would only cost time
            table[name] = _sql_values([cells.get(name, "") for cells in rows])

    query = f'SELECT "#" FROM answers WHERE ({condition}\n)'  # the line break ends a comment in the condition
    try:
        with duckdb.connect(config=_DUCKDB_SETTINGS) as database:
            database.register("answers", pyarrow.table(table))
            chosen = {index for (index,) in database.execute(query).fetchall()}
    except duckdb.Error as error:
        cause = str(error).partition("\n")[0]
        listed = ", ".join(columns[:_MOST_COLUMNS_NAMED])
        raise BadInput(f"--where: {cause} (text goes in 'single quotes'; the columns are {listed})") from None
    return [index in chosen for index in range(len(rows))]


def _sql_values(column: Sequence[str]) -> list[float | None] | list[str | None]:
    """Returns numbers if all the column's values are numbers, and otherwise text. A missing value is None."""
    values = {cell for cell in set(column) if not is_missing(cell)}
    numbers = {}
    for cell in values:
        number = read_number(cell)
        if number is not None:
            numbers[cell] = float(number)
    if values and len(numbers) == len(values):
        return [numbers.get(cell) for cell in column]
    return [None if cell in _NULL_IN_TEXT else unguarded(cell) for cell in column]
