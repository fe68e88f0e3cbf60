"""What a cell of a table of answers means, however a spreadsheet has written it.

Most cells of a long table repeat others, so these functions cache their results.
"""

import json
import re
from contextlib import suppress
from datetime import datetime, timedelta
from decimal import Decimal, InvalidOperation
from functools import lru_cache
from typing import NamedTuple

from dateutil import parser

from factory.catalog.csv_files import unguarded

_MISSING = frozenset({"", "null", "none", "na", "n/a", "#n/a", "nan", "undefined"})
# A spreadsheet writes TRUE and FALSE in its own language.
_YES = frozenset({"true", "yes", "y", "wahr", "vrai", "verdadero", "vero", "waar", "истина"})
_NO = frozenset({"false", "no", "n", "falsch", "faux", "falso", "onwaar", "ложь"})

_LONGEST_VALUE = 60  # characters; a longer cell is neither a number nor a date
_LARGEST_EXPONENT = 99  # a code such as 12e345 is no number
_GROUPED_IN_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")

_PSYCHOPY_DATE = re.compile(r"\d{4}[-_].*(\dh\d|_\d{4}$)")  # 2027-01-04_10h30.15.123, or 2027_Jan_04_1030
# A spreadsheet may save a date as its number of days since this one.
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)
_FIRST_SPREADSHEET_DAY = 10_000  # in 1927
_LAST_SPREADSHEET_DAY = 100_000  # in 2173


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


@lru_cache(2**12)
def possible_numbers(cell: str) -> frozenset[Decimal]:
    """Returns the numbers that a cell could mean: none for text, one for `0,5`, and two for `1,250`.

    Babel's `parse_decimal` and the standard library's `locale` must be told the language, which a CSV file does not
    state. Given the wrong one, they read `1,250` as the other number without a word.
    """
    if len(cell) > _LONGEST_VALUE or "_" in cell:  # Python would read 1_2 as 12
        return frozenset()
    spellings = [cell.replace(",", ".")]
    if _GROUPED_IN_THOUSANDS.fullmatch(cell):
        spellings.append(cell.replace(",", ""))
    numbers = set()
    for spelling in spellings:
        with suppress(InvalidOperation):
            number = Decimal(spelling)
            if number.is_finite() and abs(number.adjusted()) <= _LARGEST_EXPONENT:
                numbers.add(number)
    return frozenset(numbers)


def read_number(cell: str) -> Decimal | None:
    """Returns None for text, and for a cell like `1,250`, which could be either of two numbers."""
    numbers = possible_numbers(cell)
    if len(numbers) != 1:
        return None
    (number,) = numbers
    return number


def read_whole_number(cell: str) -> int | None:
    number = read_number(cell)
    if number is None or number != int(number):
        return None
    return int(number)


@lru_cache(2**8)
def read_score(cell: str) -> bool | None:
    """Returns None for anything but 1, 0, or a word for one of them."""
    number = read_number(cell)
    if number == 1 or cell.lower() in _YES:
        return True
    if number == 0 or cell.lower() in _NO:
        return False
    return None


@lru_cache(2**12)
def read_code(cell: str) -> str:
    """Returns one spelling of a participant's or a session's code. A spreadsheet turns 007 into 7, and pandas into 7.0.

    Stored answers are found by a hash of this spelling, so it must never change.
    """
    return re.sub(r"^0*(\d+)(\.0+)?$", r"\1", cell.strip().casefold())


@lru_cache(2**12)
def read_level(cell: str) -> str:
    """Returns one spelling of a condition's level, so that `0,5` in one file and `0.50` in another are both `0.5`."""
    number = read_number(cell)
    has_decimals = re.search(r"[.,]\d", cell)
    if number is None or not has_decimals:
        return unguarded(cell)
    return f"{number.normalize():f}"


def read_comparable(cell: str) -> str:
    """Returns a spelling in which two cells are equal if they differ only in case, zeros or the decimal mark."""
    return read_code(read_level(cell))


def read_typed_answer(cell: str) -> str:
    """Returns what was typed. The survey plugin of jsPsych wraps it, as in `{"Q0": "cat"}`."""
    if cell.startswith("{"):
        with suppress(ValueError, RecursionError):
            (answer,) = json.loads(cell).values()
            return str(answer)
    return cell


class Date(NamedTuple):
    """As much of a date as every spreadsheet keeps, which is neither the order of its parts nor its seconds."""

    day: str  # the year's last two digits, the month and the day, sorted by size, since 1/4/27 can be either order
    time: str | None  # hours and minutes


@lru_cache(2**12)
def read_date(cell: str) -> Date | None:
    """Returns None for a cell that is no date. Stored sessions have hashes of the result, so it must never change."""
    if len(cell) > _LONGEST_VALUE:
        return None
    if _PSYCHOPY_DATE.match(cell):
        return Date(cell, None)  # no spreadsheet takes it for a date, so none changes it
    moment = _read_moment(cell)
    if moment is None:
        return None
    day = " ".join(str(part) for part in sorted([moment.year % 100, moment.month, moment.day]))
    has_time = moment.hour > 0 or moment.minute > 0
    return Date(day, f"{moment:%H:%M}" if has_time else None)


def _read_moment(cell: str) -> datetime | None:
    number = read_number(cell)
    if number is not None:
        # dateutil refuses a count of days, and Calamine converts one only in a workbook's cell that has a date format.
        if not _FIRST_SPREADSHEET_DAY <= number < _LAST_SPREADSHEET_DAY:
            return None
        # The half second keeps a rounded 14:29:59.9999 in the minute 14:30.
        return _SPREADSHEET_EPOCH + timedelta(days=float(number), seconds=0.5)
    try:
        moment = parser.parse(cell, default=datetime.min, ignoretz=True)
    except ValueError, OverflowError:
        return None
    has_year = moment.year != datetime.min.year
    return moment if has_year else None
