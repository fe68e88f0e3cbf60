"""The files that a study starts from: a manifest, and those that run it on a cluster."""

import os
from pathlib import Path
from typing import NamedTuple

from factory.errors import BadInput, unknown

# The first file for each cluster begins with its instructions. The Dockerfile builds the image that this file names.
CLUSTER_FILES = {
    "slurm": ("slurm.sh",),
    "kubernetes": ("rayjob.yaml", "Dockerfile"),
    "aws": ("ray-up.yaml", "Dockerfile"),
}

_MANIFEST = """\
# Run this with: factory run {name}
output: out                  # a folder, or s3://bucket/prefix; paths start from this file's folder
images:
  - sample:gravel            # your own: photos/, photos/*.jpg, or a table.csv with a `path` column
defaults:
  network: vgg16             # the paper's is vgg19
models:                      # `factory models` lists them; a list of values is a sweep
  - ps
  - {{model: conv3, iterations: 100}}    # the default is 400
seeds: 2                     # 0 and 1; or a list
"""


class Starter(NamedTuple):
    manifest: Path
    cluster_files: list[Path]
    kept: list[Path]  # those of the above that were there already, and were left as they are


def init(path: str | os.PathLike[str] = "manifest.yaml", cluster: str | None = None) -> Starter:
    """Writes a manifest, and with `cluster` the files for that kind of cluster, into `cluster/` beside it.

    A `path` without a suffix is a folder. No file is ever overwritten, and it is an error if all of them exist.
    """
    if cluster is not None and cluster not in CLUSTER_FILES:
        raise BadInput(unknown("cluster", cluster, CLUSTER_FILES))
    manifest = Path(path)
    if not manifest.suffix:
        manifest = manifest / "manifest.yaml"
    names = CLUSTER_FILES[cluster] if cluster else ()
    cluster_files = [manifest.parent / "cluster" / name for name in names]

    contents = {manifest: _MANIFEST.format(name=manifest.name).encode()}
    for file in cluster_files:
        contents[file] = (_shipped_cluster_folder() / file.name).read_bytes()
    kept = []
    for file, content in contents.items():
        if not _write_if_missing(file, content):
            kept.append(file)
    if len(kept) == len(contents):
        messages = [f"{file} exists, and is never overwritten; move it away, or give another path" for file in kept]
        raise BadInput(*messages)
    return Starter(manifest, cluster_files, kept)


def _shipped_cluster_folder() -> Path:
    """A wheel has the folder `cluster` inside the package, and a checkout has it beside the package."""
    package = Path(__file__).parents[2]
    if (package / "cluster").is_dir():
        return package / "cluster"
    return package.parent / "cluster"


def _write_if_missing(file: Path, content: bytes) -> bool:
    """Returns whether it wrote the file."""
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"cannot make the folder {file.parent} ({error.strerror}); give another path") from None
    try:
        with file.open("xb") as stream:
            stream.write(content)
    except FileExistsError:
        return False
    except OSError as error:
        raise BadInput(f"cannot write {file} ({error.strerror}); give another path") from None
    return True
