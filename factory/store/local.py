"""A folder as a store."""

import errno
import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from factory.errors import BadInput, StoreUnavailable
from factory.store.base import Entry, Store

PARTIAL = ".partial"  # the folder of writes under way


def stamp(path: Path) -> str:
    return _entry("", path.stat()).stamp


def _entry(key: str, status: os.stat_result) -> Entry:
    # Copying tools preserve the modification time, but cannot preserve the change time.
    return Entry(key, status.st_size, status.st_mtime, f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}")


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
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    if os.name == "posix":  # after a power cut, a row must not be there without its image
        folder = os.open(path.parent, os.O_RDONLY)
        with suppress(OSError):  # some network file systems cannot sync a folder
            os.fsync(folder)
        os.close(folder)


class LocalStore(Store):
    def __init__(self, root: Path) -> None:
        self.root, self.location = root, str(root)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise
        except OSError as error:
            if error.errno == errno.ESTALE:  # how NFS says that another machine deleted the file
                raise FileNotFoundError(error.filename) from None
            if isinstance(error, PermissionError | NotADirectoryError | FileExistsError | IsADirectoryError):
                raise BadInput(f"{error.filename}: {error.strerror}; check the path and its permissions") from None
            raise StoreUnavailable(f"{self.location}: {error.strerror}") from error

    def get(self, key: str) -> bytes:
        with self._errors():
            return (self.root / key).read_bytes()

    def get_range(self, key: str, start: int, stop: int) -> bytes:
        with self._errors(), (self.root / key).open("rb") as file:
            file.seek(start)
            return file.read(stop - start)

    def put(self, key: str, data: bytes) -> None:
        with self._errors():
            _replace(self.root / key, self.root / PARTIAL, lambda file: file.write(data))

    def put_file(self, key: str, path: Path) -> None:
        with self._errors(), path.open("rb") as source:
            _replace(self.root / key, self.root / PARTIAL, lambda file: shutil.copyfileobj(source, file, 2**20))

    def entries(self, folder: str, depth: int | None = None) -> Iterator[Entry]:
        return self._walk(folder, depth, frozenset())

    def _walk(self, folder: str, depth: int | None, above: frozenset[Path]) -> Iterator[Entry]:
        with self._errors(), suppress(FileNotFoundError), os.scandir(self.root / folder) as found:
            here = (self.root / folder).resolve()
            for item in () if here in above else found:  # a link may lead back up
                key = f"{folder}/{item.name}".lstrip("/")
                if not item.is_dir():
                    with suppress(FileNotFoundError):
                        yield _entry(key, item.stat(follow_symlinks=item.is_file()))
                elif depth != 0 and not item.name.startswith("."):
                    yield from self._walk(key, depth and depth - 1, above | {here})

    def entry(self, key: str) -> Entry:
        with self._errors():
            return _entry(key, (self.root / key).stat())

    def delete(self, key: str) -> None:
        with self._errors():
            (self.root / key).unlink(missing_ok=True)
