"""`--where`: a condition in SQL on the rows of the files."""

from collections.abc import Sequence

from factory.answers.reading.cells import is_missing, read_number
from factory.catalog.csv_files import unguarded
from factory.errors import BadInput

_NO_TEXT = "", "null", "NA", "n/a"  # `none` may be the name of a condition


def fulfilled(condition: str, rows: Sequence[dict[str, str]]) -> list[bool]:
    """For each row. A column that its file lacks is null."""
    import duckdb
    import pyarrow

    columns = list(dict.fromkeys(name for cells in rows for name in cells))
    mentioned = [name for name in columns if name in condition.lower()]
    table = pyarrow.table(
        {"#": range(len(rows))} | {name: _typed([cells.get(name, "") for cells in rows]) for name in mentioned}
    )
    settings: dict[str, str | bool | int | float | list[str]] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "python_enable_replacements": False,
        "enable_external_access": False,
    }
    try:
        with duckdb.connect(config=settings) as database:
            database.register("answers", table)
            kept = {
                number for (number,) in database.execute(f'SELECT "#" FROM answers WHERE ({condition}\n)').fetchall()
            }
    except duckdb.Error as error:
        cause = str(error).partition("\n")[0]
        raise BadInput(
            f"--where: {cause} (text goes in 'single quotes'; the columns are {', '.join(columns[:80])})"
        ) from None
    return [number in kept for number in range(len(rows))]


def _typed(cells: Sequence[str]) -> list[float | None] | list[str | None]:
    """A column is numeric if all its values are."""
    numbers = {cell: read_number(cell) for cell in set(cells)}
    is_numeric = all(number is not None or is_missing(cell) for cell, number in numbers.items())
    if is_numeric and any(number is not None for number in numbers.values()):
        floats = {cell: None if number is None else float(number) for cell, number in numbers.items()}
        return [floats[cell] for cell in cells]
    return [None if cell in _NO_TEXT else unguarded(cell) for cell in cells]
