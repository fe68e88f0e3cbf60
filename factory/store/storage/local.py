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
from factory.store.storage.base import Store, StoredFile

PARTIAL = ".partial"  # the folder that holds files while they are being written
_LOCK_PAUSES = (0.01, 0.03, 0.1, 0.3, 0.6, 1, 1, 2)  # in seconds
_COPY_BUFFER_BYTES = 2**20


class LocalStore(Store):
    def __init__(self, root: Path) -> None:
        self.root = root
        self.location = str(root)
        self.stamps_show_edits = not IS_WINDOWS  # on Windows, `st_ctime` is when the file was created

    def get(self, key: str) -> bytes:
        with self._translating_errors(), self._open(key) as file:
            return file.read()

    def get_range(self, key: str, start: int, stop: int) -> bytes:
        with self._translating_errors(), self._open(key) as file:
            file.seek(start)
            return file.read(stop - start)

    def put(self, key: str, data: bytes) -> None:
        with self._translating_errors(), _atomic_writer(self.root / key, self.root / PARTIAL) as file:
            file.write(data)

    def put_file(self, key: str, path: Path) -> None:
        with (
            self._translating_errors(),
            path.open("rb") as source,
            _atomic_writer(self.root / key, self.root / PARTIAL) as file,
        ):
            shutil.copyfileobj(source, file, _COPY_BUFFER_BYTES)

    def entries(self, folder: str, depth: int | None = None) -> Iterator[StoredFile]:
        return self._walk(folder, depth, ancestors=frozenset())

    def entry(self, key: str) -> StoredFile:
        with self._translating_errors():
            return _entry(key, (self.root / key).stat())

    def delete(self, key: str) -> None:
        with self._translating_errors():
            retry_while_locked(lambda: (self.root / key).unlink(missing_ok=True))

    def _walk(self, folder: str, depth: int | None, ancestors: frozenset[Path]) -> Iterator[StoredFile]:
        """Follows links, and skips hidden folders. `Path.walk` does not notice a link that leads in a circle."""
        with self._translating_errors(), suppress(FileNotFoundError), os.scandir(self.root / folder) as items:
            real_folder = (self.root / folder).resolve()
            if real_folder in ancestors:
                return
            for item in items:
                key = f"{folder}/{item.name}".lstrip("/")
                if not item.is_dir():
                    with suppress(FileNotFoundError):  # it was deleted during the listing
                        # A broken link is listed as itself, so that whoever reads it can name it.
                        yield _entry(key, item.stat(follow_symlinks=item.is_file()))
                elif depth != 0 and not item.name.startswith("."):
                    depth_left = None if depth is None else depth - 1
                    yield from self._walk(key, depth_left, ancestors | {real_folder})

    def _open(self, key: str) -> BinaryIO:
        path = self.root / key
        if IS_WINDOWS:  # it refuses to open a file that is being replaced or deleted
            return retry_while_locked(lambda: path.open("rb"))
        return path.open("rb")

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        """Turns the file system's errors into those that every `Store` raises."""
        try:
            yield
        except FileNotFoundError, FileLocked:
            raise
        except (PermissionError, NotADirectoryError, FileExistsError, IsADirectoryError) as error:
            raise BadInput(f"{error.filename}: {error.strerror}; check the path and its permissions") from None
        except OSError as error:
            if error.errno == errno.ESTALE:  # this is how NFS says that another machine has deleted the file
                raise FileNotFoundError(error.filename) from None
            raise StoreUnavailable(f"{self.location}: {error.strerror}") from error


def stamp(path: Path) -> str:
    """Returns text that changes whenever the file is written."""
    return _entry("", path.stat()).stamp


def _entry(key: str, status: os.stat_result) -> StoredFile:
    # Copying tools preserve the modification time, but cannot preserve the change time.
    file_stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    return StoredFile(key, status.st_size, status.st_mtime, file_stamp)


def retry_while_locked[Returned](action: Callable[[], Returned]) -> Returned:
    """Calls `action`, and tries again for five seconds if it is refused.

    Windows refuses to replace or delete a file that any program has open, and a virus scanner opens every new file.
    """
    for pause in _LOCK_PAUSES:
        with suppress(PermissionError):
            return action()
        time.sleep(pause)
    try:
        return action()
    except PermissionError as error:
        name = error.filename2 or error.filename  # a rename has its target second
        raise FileLocked(f"{name} is open in another program, or is read-only; close it") from None


def write_atomically(path: Path, data: bytes) -> None:
    """Writes a file so that readers see either all of it or none of it."""
    with _atomic_writer(path, path.parent) as file:
        file.write(data)


@contextmanager
def _atomic_writer(path: Path, partial_folder: Path) -> Iterator[BinaryIO]:
    """Yields a hidden file in `partial_folder`, which takes the place of `path` once all of it is on the disk."""
    partial_folder.mkdir(parents=True, exist_ok=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = partial_folder / f".{uuid.uuid4().hex}"
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        retry_while_locked(lambda: partial.replace(path))
    except BaseException:
        with suppress(OSError):
            partial.unlink()
        raise
    _sync_folder(path.parent)


def _sync_folder(folder: Path) -> None:
    """Puts a folder's new names on the disk, so that a power cut cannot leave a row without its image."""
    with suppress(OSError):  # Windows and some network drives cannot do it
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
