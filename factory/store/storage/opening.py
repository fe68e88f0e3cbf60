"""Opens the store at a location, which is a local path or an s3:// address."""

from pathlib import Path

from factory.store.storage.base import Store
from factory.store.storage.local import LocalStore


def is_s3(location: str) -> bool:
    return location.lower().startswith("s3://")


def open_store(location: str) -> Store:
    if is_s3(location):
        from factory.store.storage.s3 import S3Store  # boto3 is slow to load

        return S3Store(location)
    return LocalStore(Path(location))
