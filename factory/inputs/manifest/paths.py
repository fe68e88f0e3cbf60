"""Paths and patterns as a manifest writes them. They mean the same on every system."""

import glob
import os
import re
import unicodedata
from pathlib import Path

from factory.errors import BadInput
from factory.machine import IS_WINDOWS
from factory.store.storage.opening import is_s3

S3_SCHEME = "s3://"
SAMPLE_PREFIX = "sample:"
TABLE_ENDINGS = (".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".ods")
# This includes formats that cannot be read, so that such files are refused by name instead of quietly left out.
_PICTURE_ENDINGS = (
    *(".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".tif", ".tiff", ".gif", ".webp", ".bmp"),
    *(".pbm", ".pgm", ".ppm", ".pnm", ".avif", ".heic", ".heif", ".jp2", ".jxl"),
)


def is_picture_name(name: str) -> bool:
    return name.lower().endswith(_PICTURE_ENDINGS)


def is_sample(path: str) -> bool:
    return path.lower().startswith(SAMPLE_PREFIX)


def is_relative(path: str) -> bool:
    if is_s3(path) or path.startswith("~"):
        return False
    return not Path(path.replace("\\", "/")).is_absolute()


def resolve(location: str, folder: Path) -> str:
    """Makes a local path absolute, starting from `folder`. An s3:// location only loses a final slash."""
    if is_s3(location):
        return S3_SCHEME + location[len(S3_SCHEME) :].rstrip("/")
    if re.match(r"\w{2,}:/", location):
        raise BadInput(f"{location!r} is neither a local path nor s3://bucket/prefix")
    if not IS_WINDOWS and re.match(r"[A-Za-z]:[\\/]", location):
        raise BadInput(f"{location!r} is on a Windows drive; write the path relative to the manifest")
    # `Path.expanduser` would raise an error for a name such as "~draft.png".
    path = os.path.expanduser(location.replace("\\", "/"))  # noqa: PTH111
    return os.path.normpath(folder.absolute() / path)


def with_slashes(path: str) -> str:
    return path.replace(os.sep, "/")


def composed(name: str) -> str:
    """Joins each accent with its letter. macOS stores them apart in file names, and a copy on Linux keeps them so."""
    return unicodedata.normalize("NFC", name)


def comparable(path: str) -> str:
    """Returns the form in which paths are compared with patterns, so that letter case and the system do not matter."""
    return composed(with_slashes(path)).lower()


def compile_pattern(pattern: str) -> re.Pattern[str]:
    """Returns an expression that matches `comparable` paths. `*` stays within a folder, and `**` crosses any number."""
    expression = glob.translate(comparable(pattern), recursive=True, include_hidden=True, seps="/")
    # `glob.translate` turns `[!0]` into `[^0]`, which would also match the slash of a subfolder.
    return re.compile(re.sub(r"\[\^(?!/)", "(?!/)[^", expression))
