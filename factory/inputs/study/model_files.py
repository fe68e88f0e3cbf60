"""Finds the files that a model needs, and identifies them by their content.

A file is converted into the tensors that the model uses. The result stays in the cache, so later runs need no download.
"""

import hashlib
import pkgutil
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from factory.cache import cached, can_write, preferred_folder, writable_folder
from factory.errors import BadInput, Problems
from factory.inputs.manifest.paths import SAMPLE_PREFIX, resolve
from factory.inputs.pictures.samples import sample_path
from factory.machine import IS_WINDOWS
from factory.store.storage.local import stamp, write_atomically
from factory.synthesis.settings.base import ModelFile, Preparation
from factory.synthesis.settings.devices import kernels_are_wanted
from factory.synthesis.settings.parameters import Size

if TYPE_CHECKING:
    from torch import Tensor

# A network's filters are scaled by their responses to these photographs. Filters for color are silent on gray ones.
# Changing the photographs, or the conversion, changes every model that has a network: raise their revisions.
_GRAY_CALIBRATION = ("astronaut", "brick", "coins", "grass", "gravel", "immunohistochemistry", "rocket")
_COLOR_CALIBRATION = ("astronaut", "chelsea", "coffee", "gravel", "immunohistochemistry", "retina", "rocket")
_HUB_FILE_NAME = "model.safetensors"

KnownHash = Callable[[str], str]  # takes the name of a file on the hub, and returns its hash or else an empty text


def no_known_hash(name: str) -> str:
    return ""


class FoundFile(NamedTuple):
    declared: ModelFile
    sha256: str
    path: Path | None  # None for a file on the hub, which may not have been downloaded


class FoundFiles(tuple[FoundFile, ...]):
    """The files of one setting, in the order in which they are converted."""

    @property
    def identity(self) -> str:
        """The catalog's `weights_sha256`."""
        return "+".join(file.sha256 for file in self)

    @property
    def converted_name(self) -> str:
        """The name of the converted tensors in the cache. It is empty if there are no files."""
        if not self:
            return ""
        picture_preparations = [str(file.declared.picture) for file in self if file.declared.picture]
        digest = hashlib.sha256(" ".join([self.identity, *picture_preparations]).encode()).hexdigest()
        first = self[0].declared
        # Weights that are calibrated without the kernels round differently, and must not serve a run with them.
        ending = ".safetensors" if kernels_are_wanted() else "-plain.safetensors"
        return f"{first.name}-{first.form}-{digest[:32]}{ending}"


def locate(files: Iterable[ModelFile], folder: Path = Path(), known: KnownHash = no_known_hash) -> FoundFiles:
    """Paths start from `folder`. A file is downloaded only if neither `known` nor this machine has its hash."""
    return FoundFiles(_locate_file(file, folder, known) for file in files)


def _locate_file(file: ModelFile, folder: Path, known: KnownHash) -> FoundFile:
    if file.picture and file.given and file.given.startswith(SAMPLE_PREFIX):
        sample = file.given.removeprefix(SAMPLE_PREFIX).strip()
        file = file._replace(given=str(sample_path(sample)))
    path = Path(resolve(file.given, folder)) if file.given else file.built_in
    if path:
        return FoundFile(file, _sha256(path), path)
    sha256 = known(file.name)
    if not sha256:
        sha256 = _hub_sha256(file)
    return FoundFile(file, sha256, path=None)


def _hub_sha256(file: ModelFile) -> str:
    """This machine keeps the hash of its first download, so that a change on the hub cannot alter a study."""
    cache_file = cached(f"{file.name}.sha256")
    if not cache_file.exists():
        write_atomically(cache_file, _sha256(_download_model_file(file)).encode())
    return cache_file.read_text()


def _sha256(path: Path) -> str:
    """Hashing a network takes a second, so the result is cached until the file changes."""
    try:
        version = f"{path.resolve()} {stamp(path)}"
        cache_file = cached(f"hashes/{hashlib.sha256(version.encode()).hexdigest()}")
        if cache_file.exists() and not IS_WINDOWS:  # on Windows, a file can be edited and keep its stamp
            return cache_file.read_text()
        with path.open("rb") as file:
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        write_atomically(cache_file, sha256.encode())
        return sha256
    except OSError as error:
        raise BadInput(f"{error.filename}: {error.strerror}") from None


def download(repository: str, way_out: str) -> Path:
    """Returns the weights of a Hugging Face repository, from its cache if they are there. `way_out` ends any error."""
    from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

    try:
        cached_path = try_to_load_from_cache(repository, _HUB_FILE_NAME)
        if isinstance(cached_path, str):
            return Path(cached_path)
        cache_dir = None if can_write(Path(constants.HF_HUB_CACHE)) else writable_folder() / "hub"
        return Path(hf_hub_download(repository, _HUB_FILE_NAME, cache_dir=cache_dir))
    except Exception as error:  # the hub's client raises many unrelated kinds
        raise BadInput(f"cannot download {repository} ({type(error).__name__}); {way_out}") from None


def _download_model_file(file: ModelFile) -> Path:
    assert file.repository
    copy_the_cache = f"run `factory plan` where huggingface.co can be reached and copy {preferred_folder()} here"
    return download(file.repository, f"{copy_the_cache}, or {file.way_out}")


def converted(files: FoundFiles) -> bytes:
    """Returns the tensors that the model uses, in the safetensors format."""
    # Weights with a picture are not cached, as a sweep over pictures would store the same weights many times.
    if files[-1].declared.picture:
        return _convert(files)
    return converted_file(files).read_bytes()


def converted_file(files: FoundFiles) -> Path:
    """Returns the file in the cache that has the tensors, and writes it if it is missing."""
    path = cached(files.converted_name)
    if not path.exists():
        write_atomically(path, _convert(files))
    return path


def _convert(files: FoundFiles) -> bytes:
    """Converts the last of the files, and adds its tensors to those of the files before it."""
    from safetensors.torch import load_file, save

    from factory.synthesis.api import Conversion
    from factory.synthesis.devices.backend import cpu_threads

    *earlier_files, file = files
    earlier_tensors = load_file(converted_file(FoundFiles(earlier_files))) if earlier_files else {}
    declared = file.declared
    path = file.path if file.path else _download_model_file(declared)
    with cpu_threads(1):  # the bytes must not depend on the machine's load or size
        if declared.picture:
            preparation, white = declared.picture
            tensors = {declared.parameter: _prepared_picture(path, preparation, white)}
        else:
            convert = pkgutil.resolve_name(declared.convert)
            tensors = convert(Conversion(declared, path, earlier_tensors, _photographs))
    if _sha256(path) != file.sha256:
        raise BadInput(
            f"{path} is not the file that was used before; "
            f"give that one (sha256 {file.sha256}) as `{declared.parameter}`"
        )
    return save({name: tensor.contiguous() for name, tensor in (earlier_tensors | tensors).items()})


def _prepared_picture(path: Path, preparation: Preparation, white: float | None) -> Tensor:
    import torch

    from factory.inputs.pictures.files import decode
    from factory.inputs.pictures.pixels import as_floats
    from factory.inputs.pictures.preparation import check, prepare

    problems = Problems()
    with problems.collect(path.name):
        picture = decode(path.read_bytes(), white)
        check(picture, [preparation])
    problems.raise_any()
    return torch.from_numpy(as_floats(prepare(picture, preparation)))


@cache
def _photographs(color: bool = False) -> Tensor:
    """Returns the photographs that calibrate a network, as (7, channels, 256, 256) in 0..1."""
    import torch

    from factory.inputs.pictures.files import decode
    from factory.inputs.pictures.pixels import as_floats
    from factory.inputs.pictures.preparation import prepare

    preparation = Preparation("texture", Size(256, 256), color=color)
    photographs = []
    for name in _COLOR_CALIBRATION if color else _GRAY_CALIBRATION:
        # The color profile is ignored, as it was for the converted files that users' caches already hold.
        picture = decode(sample_path(name).read_bytes(), with_profile=False)
        photographs.append(torch.from_numpy(as_floats(prepare(picture, preparation))))
    return torch.stack(photographs)
