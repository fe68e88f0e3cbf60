"""Whether a node can work for a run. Importing it loads neither PyTorch nor Ray."""

import hashlib
import socket
from functools import cache
from pathlib import Path

from factory import __version__
from factory.errors import BadInput, StoreUnavailable
from factory.store.opening import open_store


@cache
def code_version() -> str:
    """The release, and a digest that tells two checkouts of it apart."""
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parents[2].rglob("*.py"), key=Path.as_posix):
        digest.update(path.read_text("utf-8").encode())
    return f"{__version__}+{digest.hexdigest()[:8]}"


def check_node(output: str, activity_key: str, version: str) -> None:
    host = socket.gethostname()
    if code_version() != version:
        raise BadInput(
            f"node {host} has stimulus-factory {code_version()}, not {version}; install the same on every node"
        )
    try:
        visible = open_store(output).exists(activity_key)
    except (BadInput, StoreUnavailable) as error:
        raise type(error)(f"node {host}: {error}") from None
    if not visible:
        raise BadInput(
            f"node {host} cannot see the output {output}; use a shared file system, or S3 with the same AWS settings"
        )
