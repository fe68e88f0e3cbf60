"""What every fit takes, and what it returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from factory.answers.summaries.tidy import TidyTrials
from factory.store.sql.database import Row

Progress = Callable[[float, str], None]  # takes the share that is done, from 0 to 1, and what is going on


class FitRequest(NamedTuple):
    trials: TidyTrials
    by: Sequence[str]  # the columns whose levels make the conditions
    chance: float | None  # the proportion correct of an observer who guesses, if it is known
    draws: int | None  # for each chain, if the user has fixed their number
    on_progress: Progress


@dataclass
class Fit:
    """A fit that figures show subclasses this, and adds what they need."""

    tables: dict[str, list[Row]]  # each is written to a file with its name and `.csv`
    converged: bool  # if not, the command exits with 1
    remarks: list[str]


class FitMethod(NamedTuple):
    check_installed: Callable[[], None]  # raises `BadInput` if a library is missing; it runs before any file is read
    fit: Callable[[FitRequest], Fit]
