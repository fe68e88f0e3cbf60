"""A folder as a store."""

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
    return _stamp(path.stat())


def _stamp(status: os.stat_result) -> str:
    # Copying tools preserve the modification time, but cannot preserve the change time.
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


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
        except (PermissionError, NotADirectoryError, FileExistsError, IsADirectoryError) as error:
            raise BadInput(f"{error.filename}: {error.strerror}; check the path and its permissions") from None
        except OSError as error:
            raise StoreUnavailable(f"{self.location}: {error.strerror}") from error

    def get(self, key: str) -> bytes:
        with self._errors():
            return (self.root / key).read_bytes()

    def open(self, key: str) -> BinaryIO:
        with self._errors():
            return (self.root / key).open("rb")

    def put(self, key: str, data: bytes) -> None:
        with self._errors():
            _replace(self.root / key, self.root / PARTIAL, lambda file: file.write(data))

    def put_file(self, key: str, path: Path) -> None:
        with self._errors(), path.open("rb") as source:
            _replace(self.root / key, self.root / PARTIAL, lambda file: shutil.copyfileobj(source, file, 2**20))

    def as_file(self, key: str, scratch: Path) -> Path:
        with self._errors():
            return shutil.copyfile(self.root / key, scratch / f"{uuid.uuid4().hex}.parquet")

    def entries(self, folder: str) -> Iterator[Entry]:
        with self._errors(), suppress(FileNotFoundError), os.scandir(self.root / folder) as found:
            for item in found:
                key = f"{folder}/{item.name}".lstrip("/")
                if item.is_dir():
                    yield from self.entries(key)
                else:
                    with suppress(FileNotFoundError):
                        yield self.entry(key)

    def entry(self, key: str) -> Entry:
        with self._errors():
            status = (self.root / key).stat()
        return Entry(key, status.st_size, status.st_mtime, _stamp(status))

    def delete(self, key: str) -> None:
        with self._errors():
            (self.root / key).unlink(missing_ok=True)
