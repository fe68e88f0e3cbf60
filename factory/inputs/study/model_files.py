"""Finds the models' files, names them by content, and keeps them converted, so that later runs need no hub."""

import hashlib
import pkgutil
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from factory.cache import cached, can_write, preferred_folder, writable_folder
from factory.errors import BadInput, Problems
from factory.inputs.manifest.reading import resolve
from factory.inputs.pictures.samples import sample_path
from factory.machine import IS_WINDOWS
from factory.store.local import stamp, write_atomically
from factory.synthesis.settings.base import ModelFile, Preparation
from factory.synthesis.settings.parameters import Size

if TYPE_CHECKING:
    from torch import Tensor

# Changing these photographs, or the conversion, changes every model that has a network: raise their revisions.
_CALIBRATION = {  # by whether they are in color; filters for color are silent on gray pictures
    False: ("astronaut", "brick", "coins", "grass", "gravel", "immunohistochemistry", "rocket"),
    True: ("astronaut", "chelsea", "coffee", "gravel", "immunohistochemistry", "retina", "rocket"),
}

KnownHash = Callable[[str], str]  # of a hub's file, by its name; empty if it is unknown


class FoundFile(NamedTuple):
    declared: ModelFile
    sha256: str
    path: Path | None  # None is the hub's


class FoundFiles(tuple[FoundFile, ...]):
    """Those of one setting, in the order in which they are converted."""

    @property
    def identity(self) -> str:
        return "+".join(file.sha256 for file in self)

    @property
    def converted_name(self) -> str:
        if not self:
            return ""
        first, ways = self[0].declared, [str(file.declared.picture) for file in self if file.declared.picture]
        digest = hashlib.sha256(" ".join([self.identity, *ways]).encode()).hexdigest()
        return f"{first.name}-{first.form}-{digest[:32]}.safetensors"


def locate(files: Iterable[ModelFile], folder: Path = Path(), known: KnownHash = lambda name: "") -> FoundFiles:
    """A hub's file is downloaded only if neither the caller nor this machine knows its hash."""

    def find(file: ModelFile) -> FoundFile:
        if file.picture and (file.given or "").startswith("sample:"):
            file = file._replace(given=str(sample_path((file.given or "").removeprefix("sample:").strip())))
        if path := Path(resolve(file.given, folder)) if file.given else file.built_in:
            return FoundFile(file, _sha256(path), path)
        return FoundFile(file, known(file.name) or _hub_sha256(file), None)

    return FoundFiles(map(find, files))


def _hub_sha256(file: ModelFile) -> str:
    """What this machine downloaded once stays in use, so a change on the hub cannot alter a study."""
    record = cached(f"{file.name}.sha256")
    if not record.exists():
        write_atomically(record, _sha256(_from_hub(file)).encode())
    return record.read_text()


def _sha256(path: Path) -> str:
    """Remembered until the file changes, as hashing a network takes a second."""
    try:
        record = cached("hashes/" + hashlib.sha256(f"{path.resolve()} {stamp(path)}".encode()).hexdigest())
        if record.exists() and not IS_WINDOWS:  # there, a stamp can outlast an edit
            return record.read_text()
        with path.open("rb") as file:
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        write_atomically(record, sha256.encode())
        return sha256
    except OSError as error:
        raise BadInput(f"{error.filename}: {error.strerror}") from None


def download(repository: str, way_out: str) -> Path:
    from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

    try:
        if isinstance(known := try_to_load_from_cache(repository, "model.safetensors"), str):
            return Path(known)
        folder = None if can_write(Path(constants.HF_HUB_CACHE)) else writable_folder() / "hub"
        return Path(hf_hub_download(repository, "model.safetensors", cache_dir=folder))
    except Exception as error:  # the hub's client raises many unrelated kinds
        raise BadInput(f"cannot download {repository} ({type(error).__name__}); {way_out}") from None


def _from_hub(file: ModelFile) -> Path:
    assert file.repository
    elsewhere = f"run `factory plan` where huggingface.co can be reached and copy {preferred_folder()} here"
    return download(file.repository, f"{elsewhere}, or {file.way_out}")


def converted(files: FoundFiles) -> bytes:
    """What the model is given. A picture is not kept with the weights before it, as a sweep would fill the cache."""
    return _convert(files) if files[-1].declared.picture else converted_file(files).read_bytes()


def converted_file(files: FoundFiles) -> Path:
    """The checked tensors that the model uses, as safetensors."""
    path = cached(files.converted_name)
    if not path.exists():
        write_atomically(path, _convert(files))
    return path


def _convert(files: FoundFiles) -> bytes:
    from safetensors.torch import load_file, save

    from factory.synthesis.api import Conversion
    from factory.synthesis.devices.backend import cpu_threads

    *before, (declared, sha256, path) = files
    earlier = load_file(converted_file(FoundFiles(before))) if before else {}
    path = path or _from_hub(declared)
    with cpu_threads(1):  # the bytes must not depend on the machine's load or size
        if declared.picture:
            tensors = {declared.parameter: _prepared(path, *declared.picture)}
        else:
            tensors = pkgutil.resolve_name(declared.convert)(Conversion(declared, path, earlier, _photographs))
    if _sha256(path) != sha256:
        raise BadInput(
            f"{path} is not the file that was used before; give that one (sha256 {sha256}) as `{declared.parameter}`"
        )
    return save({key: tensor.contiguous() for key, tensor in (earlier | tensors).items()})


def _prepared(path: Path, how: Preparation, white: float | None) -> Tensor:
    import torch

    from factory.inputs.pictures.files import as_floats, decode
    from factory.inputs.pictures.preparation import check, prepare

    problems = Problems()
    with problems.collect(path.name):
        check(picture := decode(path.read_bytes(), white), [how])
    problems.raise_any()
    return torch.from_numpy(as_floats(prepare(picture, how)))


@cache
def _photographs(color: bool = False) -> Tensor:
    """Their color profiles are ignored, as they were for the converted files that users' caches already hold."""
    import torch

    from factory.inputs.pictures.files import as_floats, decode
    from factory.inputs.pictures.preparation import prepare

    pictures = (decode(sample_path(name).read_bytes(), with_profile=False) for name in _CALIBRATION[color])
    how = Preparation("texture", Size(256, 256), color)
    return torch.stack([torch.from_numpy(as_floats(prepare(picture, how))) for picture in pictures])
