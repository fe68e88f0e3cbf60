"""What a cell of a table of answers means, however a spreadsheet has written it."""

import hashlib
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
_YES = frozenset({"true", "yes", "y", "wahr", "vrai", "verdadero", "vero", "waar", "истина"})
_NO = frozenset({"false", "no", "n", "falsch", "faux", "falso", "onwaar", "ложь"})
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)
_SPREADSHEET_DAYS = 10_000, 100_000  # the years 1927 to 2173
_GROUPED_IN_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_PSYCHOPY_DATE = re.compile(r"\d{4}[-_].*(\dh\d|_\d{4}$)")
_LONGEST_VALUE = 60  # characters; anything longer is text


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


@lru_cache(2**12)
def _numbers(cell: str) -> frozenset[Decimal]:
    """Those that the cell could mean. A comma may mark decimals, or thousands."""
    if len(cell) > _LONGEST_VALUE or "_" in cell:
        return frozenset()
    spellings = [cell.replace(",", ".")]
    if _GROUPED_IN_THOUSANDS.fullmatch(cell):
        spellings.append(cell.replace(",", ""))
    numbers = set()
    for spelling in spellings:
        with suppress(InvalidOperation):
            number = Decimal(spelling)
            if number.is_finite() and abs(number.adjusted()) < 100:
                numbers.add(number)
    return frozenset(numbers)


def read_number(cell: str) -> Decimal | None:
    """None for text, and for `1,250`, which could be either of two numbers."""
    numbers = _numbers(cell)
    return min(numbers) if len(numbers) == 1 else None


def read_whole_number(cell: str) -> int | None:
    number = read_number(cell)
    return int(number) if number is not None and number == int(number) else None


@lru_cache(2**8)
def read_score(cell: str) -> bool | None:
    """None for anything but 1 and 0, or the words for them."""
    number = read_number(cell)
    if number == 1 or cell.lower() in _YES:
        return True
    if number == 0 or cell.lower() in _NO:
        return False
    return None


@lru_cache(2**12)
def read_code(cell: str) -> str:
    """Of a participant or a session. A spreadsheet turns 007 into 7, and pandas into 7.0.

    Stored answers are found by a hash of this, so it must stay as it is.
    """
    return re.sub(r"^0*(\d+)(\.0+)?$", r"\1", cell.strip().casefold())


@lru_cache(2**12)
def read_level(cell: str) -> str:
    """Of a condition. 0,5 and 0.50 are one level, whichever spreadsheet saved each file."""
    number = read_number(cell)
    if number is None or not re.search(r"[.,]\d", cell):
        return unguarded(cell)
    return f"{number.normalize():f}"


class Date(NamedTuple):
    """As much of a date as any spreadsheet keeps: neither the order of its parts, nor its seconds."""

    day: str
    time: str | None


@lru_cache(2**12)
def read_date(cell: str) -> Date | None:
    if len(cell) > _LONGEST_VALUE:
        return None
    if _PSYCHOPY_DATE.match(cell):
        return Date(cell, None)  # no spreadsheet takes it for a date, so none changes it
    number = read_number(cell)
    if number is None:
        try:
            moment = parser.parse(cell, default=datetime.min, ignoretz=True)
        except ValueError, OverflowError:
            return None
    elif _SPREADSHEET_DAYS[0] <= number < _SPREADSHEET_DAYS[1]:
        moment = _SPREADSHEET_EPOCH + timedelta(days=float(number), seconds=0.5)
    else:
        return None
    if moment.year == datetime.min.year:
        return None
    day = " ".join(map(str, sorted([moment.year % 100, moment.month, moment.day])))
    return Date(day, f"{moment:%H:%M}" if moment.hour or moment.minute else None)


def read_typed(cell: str) -> str:
    """jsPsych's survey saves `{"Q0": "cat"}`."""
    if cell.startswith("{"):
        with suppress(ValueError, RecursionError):
            (only,) = json.loads(cell).values()
            return str(only)
    return cell


def are_same(cell: str, other: str) -> bool:
    """Whether a spreadsheet could have made the one of the other."""
    if cell == other or read_code(unguarded(cell)) == read_code(unguarded(other)):
        return True
    if is_missing(cell) or is_missing(other):
        return is_missing(cell) and is_missing(other)
    if read_score(cell) is not None and read_score(other) is not None:
        return read_score(cell) == read_score(other)
    if any(_same_but_for_rounding(one, another) for one in _numbers(cell) for another in _numbers(other)):
        return True
    date, other_date = read_date(cell), read_date(other)
    if date is None or other_date is None or (_numbers(cell) and _numbers(other)):
        return False
    return date == other_date or (date.day == other_date.day and None in (date.time, other_date.time))


def _same_but_for_rounding(number: Decimal, other: Decimal) -> bool:
    coarser = max(number, other, key=lambda one: int(one.as_tuple().exponent))
    # 3 and 3.4 are two values. A number is taken to keep three digits, or two decimals, of which zeros may be dropped.
    last_digit = min(int(coarser.as_tuple().exponent), max(coarser.adjusted() - 2, -2))
    half_of_last_digit = Decimal(10) ** last_digit / 2
    # A spreadsheet holds 15 digits, and may write more.
    return abs(number - other) <= max(half_of_last_digit, abs(number) / 10**14)


def digest(*parts: object) -> str:
    """What is stored in place of anything that could name a person. Earlier releases stored the same."""
    return hashlib.sha256(" ".join(map(str, parts)).encode()).hexdigest()[:24]
