"""Tells a real difference between two versions of a trial from what a spreadsheet changes in saving a file."""

from collections.abc import Collection
from decimal import Decimal
from itertools import product

from factory.answers.reading.cells import is_missing, possible_numbers, read_code, read_date, read_score
from factory.answers.records import Trial
from factory.catalog.csv_files import unguarded

_LONGEST_QUOTE = 40  # characters of a cell in a message


def describe_difference(new: Trial, old: Trial, ignored_columns: Collection[str] = ()) -> str | None:
    """Returns the first difference between two versions of a trial, in words, or None if one is a copy of the other."""
    if old.stored_row is None:  # an output does not keep a file's other columns
        for name, cell in new.cells.items():
            other = old.cells.get(name, cell)
            if cell != other and name not in ignored_columns and not have_same_value(cell, other):
                return f"{name} is {cell[:_LONGEST_QUOTE]!r} here and {other[:_LONGEST_QUOTE]!r} there"
    if new.stimulus != old.stimulus:
        return "the stimulus differs"
    if new.typed_hash and old.typed_hash and new.typed_hash != old.typed_hash:
        return "what was typed differs"
    if _scores_conflict(new, old):
        return f"the score is {new.correct:d} here and {old.correct:d} there"
    if are_both_timed(new, old) and not have_same_value(new.rt, old.rt):
        return f"the response time is {new.rt} here and {old.rt} there"
    return None


def are_both_timed(new: Trial, old: Trial) -> bool:
    return not is_missing(new.rt) and not is_missing(old.rt)


def _scores_conflict(new: Trial, old: Trial) -> bool:
    if new.correct is None or old.correct is None or new.correct == old.correct:
        return False
    # The same typed answer gets another score when a person settles it, or when its accepted names are corrected.
    # Release 0.2.0 stored no hash to show that it is the same answer, so there only a person's verdict may change it.
    is_rescored = new.was_typed and old.was_typed and (new.is_reviewed or old.typed_hash is not None)
    return not is_rescored


def have_same_value(cell: str, other: str) -> bool:
    """Returns whether a spreadsheet could have turned one of the two cells into the other."""
    if cell == other or read_code(unguarded(cell)) == read_code(unguarded(other)):
        return True
    if is_missing(cell) or is_missing(other):
        return is_missing(cell) and is_missing(other)
    if read_score(cell) is not None and read_score(other) is not None:
        return read_score(cell) == read_score(other)
    numbers = possible_numbers(cell)
    other_numbers = possible_numbers(other)
    if numbers and other_numbers:
        return any(_differ_only_by_rounding(*pair) for pair in product(numbers, other_numbers))
    return _are_same_date(cell, other)


def _differ_only_by_rounding(number: Decimal, other: Decimal) -> bool:
    coarser = max(number, other, key=_last_digit)
    # A spreadsheet drops zeros at the end, so 3 may be 3.00, and is not 3.4 rounded. It is taken to keep three digits
    # or two decimals, whichever is fewer.
    third_digit = coarser.adjusted() - 2
    second_decimal = -2
    rounded_at = min(_last_digit(coarser), max(third_digit, second_decimal))
    rounding_error = Decimal(10) ** rounded_at / 2
    floating_point_error = abs(number) / 10**14  # a spreadsheet holds 15 digits, though it may write more
    return abs(number - other) <= max(rounding_error, floating_point_error)


def _last_digit(number: Decimal) -> int:
    """Returns the power of ten of the last digit that is written, such as -2 for 0.50."""
    return int(number.as_tuple().exponent)


def _are_same_date(cell: str, other: str) -> bool:
    date = read_date(cell)
    other_date = read_date(other)
    if date is None or other_date is None or date.day != other_date.day:
        return False
    return date.time is None or other_date.time is None or date.time == other_date.time
