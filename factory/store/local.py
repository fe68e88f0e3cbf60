"""A folder as a store."""

import errno
import os
import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from factory.errors import BadInput, FileLocked, StoreUnavailable
from factory.machine import IS_WINDOWS
from factory.store.base import Store, StoredFile

PARTIAL = ".partial"  # the folder of writes under way
_LOCK_PAUSES = (0.01, 0.03, 0.1, 0.3, 0.6, 1, 1, 2)


def stamp(path: Path) -> str:
    return _entry("", path.stat()).stamp


def _entry(key: str, status: os.stat_result) -> StoredFile:
    # Copying tools preserve the modification time, but cannot preserve the change time.
    return StoredFile(
        key, status.st_size, status.st_mtime, f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    )


def once_unlocked[Returned](action: Callable[[], Returned]) -> Returned:
    """Windows refuses to replace or delete a file that any program has open, if only a virus scanner for a moment."""
    for pause in _LOCK_PAUSES:
        with suppress(PermissionError):
            return action()
        time.sleep(pause)
    try:
        return action()
    except PermissionError as error:
        name = error.filename2 or error.filename
        raise FileLocked(f"{name} is open in another program, or is read-only; close it") from None


def write_atomically(path: Path, data: bytes) -> None:
    _replace(path, path.parent, lambda file: file.write(data))


def _replace(path: Path, scratch: Path, write: Callable[[BinaryIO], object]) -> None:
    scratch.mkdir(parents=True, exist_ok=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = scratch / f".{uuid.uuid4().hex}"
    try:
        with partial.open("wb") as file:
            write(file)
            file.flush()
            os.fsync(file.fileno())
        once_unlocked(lambda: partial.replace(path))
    except BaseException:
        with suppress(OSError):
            partial.unlink()
        raise
    # After a power cut, a row must not be there without its image. Windows and some shares cannot sync a folder.
    with suppress(OSError):
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


class LocalStore(Store):
    def __init__(self, root: Path) -> None:
        self.root, self.location = root, str(root)
        self.stamps_show_edits = not IS_WINDOWS  # there, `st_ctime` is when the file was created

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError, FileLocked:
            raise
        except OSError as error:
            if error.errno == errno.ESTALE:  # how NFS says that another machine deleted the file
                raise FileNotFoundError(error.filename) from None
            if isinstance(error, PermissionError | NotADirectoryError | FileExistsError | IsADirectoryError):
                raise BadInput(f"{error.filename}: {error.strerror}; check the path and its permissions") from None
            raise StoreUnavailable(f"{self.location}: {error.strerror}") from error

    def _open(self, key: str) -> BinaryIO:
        """Windows also refuses to open a file while it is being replaced or deleted."""
        path = self.root / key
        return once_unlocked(lambda: path.open("rb")) if IS_WINDOWS else path.open("rb")

    def get(self, key: str) -> bytes:
        with self._errors(), self._open(key) as file:
            return file.read()

    def get_range(self, key: str, start: int, stop: int) -> bytes:
        with self._errors(), self._open(key) as file:
            file.seek(start)
            return file.read(stop - start)

    def put(self, key: str, data: bytes) -> None:
        with self._errors():
            _replace(self.root / key, self.root / PARTIAL, lambda file: file.write(data))

    def put_file(self, key: str, path: Path) -> None:
        with self._errors(), path.open("rb") as source:
            _replace(self.root / key, self.root / PARTIAL, lambda file: shutil.copyfileobj(source, file, 2**20))

    def entries(self, folder: str, depth: int | None = None) -> Iterator[StoredFile]:
        return self._walk(folder, depth, frozenset())

    def _walk(self, folder: str, depth: int | None, above: frozenset[Path]) -> Iterator[StoredFile]:
        with self._errors(), suppress(FileNotFoundError), os.scandir(self.root / folder) as found:
            here = (self.root / folder).resolve()
            for item in () if here in above else found:  # a link may lead back up
                key = f"{folder}/{item.name}".lstrip("/")
                if not item.is_dir():
                    with suppress(FileNotFoundError):
                        yield _entry(key, item.stat(follow_symlinks=item.is_file()))
                elif depth != 0 and not item.name.startswith("."):
                    yield from self._walk(key, depth and depth - 1, above | {here})

    def entry(self, key: str) -> StoredFile:
        with self._errors():
            return _entry(key, (self.root / key).stat())

    def delete(self, key: str) -> None:
        with self._errors():
            once_unlocked(lambda: (self.root / key).unlink(missing_ok=True))
