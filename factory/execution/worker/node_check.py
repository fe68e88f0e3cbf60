"""Checks that a node has the driver's code and sees its output. Importing this loads neither PyTorch nor Ray."""

import hashlib
import socket
from functools import cache
from pathlib import Path

import factory
from factory.errors import BadInput, StoreUnavailable
from factory.store.storage.opening import open_store


@cache
def code_version() -> str:
    """Returns the release, and a digest of the source files that tells two checkouts of it apart."""
    digest = hashlib.sha256()
    for path in sorted(Path(factory.__file__).parent.rglob("*.py"), key=Path.as_posix):
        digest.update(path.read_text("utf-8").encode())  # Reading it as text evens out Windows's line endings.
    return f"{factory.__version__}+{digest.hexdigest()[:8]}"


def check_node(output: str, activity_key: str, version: str) -> None:
    """Raises an error that begins with this node's name, unless the node can work for the run."""
    host = socket.gethostname()
    if code_version() != version:
        raise BadInput(
            f"node {host} has stimulus-factory {code_version()}, not {version}; install the same on every node"
        )
    try:
        sees_output = open_store(output).exists(activity_key)
    except (BadInput, StoreUnavailable) as error:
        raise type(error)(f"node {host}: {error}") from None
    if not sees_output:
        raise BadInput(
            f"node {host} cannot see the output {output}; use a shared file system, or S3 with the same AWS settings"
        )
