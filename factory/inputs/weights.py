"""Finds pretrained weights, names them by content, and keeps them converted, so that later runs need no network."""

import hashlib
import pickle
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from factory.cache import cached, can_write, preferred_folder, writable_folder
from factory.errors import BadInput
from factory.machine import IS_WINDOWS
from factory.store.local import stamp, write_atomically
from factory.synthesis.parameters import Preparation, Size

if TYPE_CHECKING:
    from torch import Tensor

OWN_DECODER = Path(__file__).parents[1] / "synthesis" / "decoder.safetensors"
# Changing these photographs, or the conversion, changes every model that has a network: raise their revisions.
_CALIBRATION = ("astronaut", "brick", "coins", "grass", "gravel", "immunohistochemistry", "rocket")
_CONVERSION = 1


class WeightsFile(NamedTuple):
    sha256: str
    path: Path | None  # None is the hub's


class NetworkFiles(NamedTuple):
    network: str
    encoder: WeightsFile
    decoder: WeightsFile | None = None

    @property
    def identity(self) -> str:
        return "+".join(file.sha256 for file in (self.encoder, self.decoder) if file)


def _hub_record(network: str) -> Path:
    return cached(f"{network}.sha256")


def _known_hub_sha256(network: str) -> str | None:
    """What this machine downloaded once. It stays in use, so a change on the hub cannot alter a study."""
    return _hub_record(network).read_text() if _hub_record(network).exists() else None


def locate(network: str, weights: Path | None, decoder: Path | None = None, hub_sha256: str = "") -> NetworkFiles:
    """Identify the files. The hub's is downloaded unless the caller or this machine knows its hash."""
    if weights:
        encoder = WeightsFile(_sha256(weights), weights)
    elif known := hub_sha256 or _known_hub_sha256(network):
        encoder = WeightsFile(known, None)
    else:
        encoder = WeightsFile(_sha256(_download_network(network)), None)
        write_atomically(_hub_record(network), encoder.sha256.encode())
    return NetworkFiles(network, encoder, WeightsFile(_sha256(decoder), decoder) if decoder else None)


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


def _download_network(network: str) -> Path:
    other = "vgg16" if network == "vgg19" else "vgg19"
    return download(
        f"timm/{network}.tv_in1k",
        f"run `factory plan` where huggingface.co can be reached and copy {preferred_folder()} here, "
        f"or set `weights` to a local file, or set network: {other}",
    )


def converted_file(files: NetworkFiles) -> Path:
    """The checked, calibrated layers that the models use, as safetensors."""
    name = hashlib.sha256(files.identity.encode()).hexdigest()[:32]
    path = cached(f"{files.network}-{_CONVERSION}-{name}.safetensors")
    if not path.exists():
        write_atomically(path, _convert(files))
    return path


def _convert(files: NetworkFiles) -> bytes:
    from safetensors.torch import load_file, save

    from factory.synthesis import decoder, devices, vgg_weights

    with devices.cpu_threads(1):  # the bytes must not depend on the machine's load or size
        if files.decoder:
            weights = load_file(converted_file(files._replace(decoder=None)))
            weights |= decoder.convert(_read(files.decoder, files.network), weights)
        else:
            weights = vgg_weights.convert(_read(files.encoder, files.network), files.network, _photographs())
    return save({key: tensor.contiguous() for key, tensor in weights.items()})


@cache
def _photographs() -> list["Tensor"]:
    import torch

    from factory.inputs.preparation import prepare_sample

    return [torch.from_numpy(prepare_sample(name, Preparation("texture", Size(256, 256)))) for name in _CALIBRATION]


def _read(file: WeightsFile, network: str) -> dict[str, "Tensor"]:
    import torch
    from safetensors import SafetensorError, safe_open

    path = file.path or _download_network(network)
    if _sha256(path) != file.sha256:
        raise BadInput(
            f"{path} is not the file that was used before; give that one (sha256 {file.sha256}) as `weights`"
        )
    try:
        if path.suffix.lower() not in (".pth", ".pt", ".bin"):
            with safe_open(path, "pt") as tensors:
                wanted = [key for key in tensors.keys() if not key.startswith(("pre_logits", "head"))]  # noqa: SIM118
                return {key: tensors.get_tensor(key) for key in wanted}
        state = torch.load(path, "cpu", weights_only=True)
    except (SafetensorError, pickle.UnpicklingError, RuntimeError, EOFError, OSError, KeyError, IndexError):
        state = None
    if not isinstance(state, dict) or not all(isinstance(value, torch.Tensor) for value in state.values()):
        raise BadInput(f"{path} is incomplete, or is neither safetensors nor a .pth file of plain tensors")
    return state
