"""The errors that users can act on. Library code raises them; only the commands choose an exit status."""

import difflib
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

_MAX_CHOICES_LISTED = 40


class BadInput(ValueError):
    """One or more problems with what the user gave, each naming its cause and the way out."""

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(self.problems)


class SynthesisFailed(RuntimeError):
    """A stimulus could not be made."""


class StoreUnavailable(OSError):
    """The store is unreachable or full. Trying again later may work."""


class FileLocked(StoreUnavailable):
    """Another program holds a file open, and Windows therefore refuses to replace or delete it."""


class Damaged(Exception):
    """A file of an output is missing, or is not what was written."""

    def __init__(self, key: str, state: str = "damaged") -> None:
        super().__init__(f"{key} is {state}; run `factory verify --repair`, then `factory run`")
        self.key = key
        self.state = state


class Stopped(Exception):
    """A worker was told to drop what it is doing."""


class WorkerLost(Exception):
    """A worker's process or node is gone, or no longer answers."""


class NodeUnusable(WorkerLost):
    """No worker can start on one node of a cluster. The other nodes may still work."""

    def __init__(self, cause: str, node: str) -> None:
        super().__init__(cause, node)  # unpickling calls the class with these arguments
        self.cause = cause
        self.node = node

    def __str__(self) -> str:
        return self.cause


class WrongDevice(BadInput):
    """A device does not compute what the CPU does."""


class Terminated(KeyboardInterrupt):
    """The process received SIGTERM or SIGHUP, which ends a run as Ctrl-C does."""


class Problems:
    """Collects the messages of several `BadInput` errors, so that they are reported together."""

    def __init__(self) -> None:
        self.found: dict[str, None] = {}  # the messages, each once and in the order in which they were added

    def add(self, *problems: str) -> None:
        self.found.update(dict.fromkeys(problems))

    @contextmanager
    def collect(self, where: str = "") -> Iterator[None]:
        """Catches a `BadInput` from the block and keeps its messages, each with `where` in front."""
        try:
            yield
        except BadInput as error:
            for problem in error.problems:
                self.add(f"{where}: {problem}" if where else problem)

    def raise_any(self) -> None:
        if self.found:
            raise BadInput(*self.found)


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """Returns a message for a name that is not among the `known`. It suggests the nearest, or else lists them."""
    choices = list(known)
    nearest = difflib.get_close_matches(name.lower(), choices, n=1)
    if nearest:
        return f"unknown {kind} {name!r}; did you mean {nearest[0]!r}?"
    return f"unknown {kind} {name!r}; choose from {', '.join(choices[:_MAX_CHOICES_LISTED])}"


def path_text(location: object, what: str) -> str:
    """Returns a path or an s3:// address as text. `what` names the argument in the error for anything else."""
    if not isinstance(location, str | os.PathLike):
        raise BadInput(f"{what} must be given by its path, and this is a {type(location).__name__}; save it as a file")
    return os.fspath(location)
