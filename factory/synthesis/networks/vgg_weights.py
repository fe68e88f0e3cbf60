"""Brings published VGG weights into one form: gray or RGB input in 0..1, and a mean activation of 1 for each filter."""

from collections.abc import Sequence

import torch
from torch import Tensor

from factory.errors import BadInput
from factory.synthesis.api import Conversion, Weights
from factory.synthesis.networks.vgg import Vgg
from factory.synthesis.networks.weight_files import read_tensors
from factory.synthesis.settings.network import layer_names

IMAGENET_MEAN = torch.tensor([0.485, 0.456, 0.406])
IMAGENET_SD = torch.tensor([0.229, 0.224, 0.225])
_WIDTHS = (64, 128, 256, 512, 512)
_NORMALIZED_INDICES = (2, 5, 9, 12, 16, 19, 22, 25, 29, 32, 35, 38, 42, 45, 48, 51)


def convert_file(conversion: Conversion) -> dict[str, Tensor]:
    """From torchvision's layout, calibrated on the photographs, or from that of `vgg_normalised.pth`."""
    state, network = read_tensors(conversion.path), conversion.file.name
    color = "color" in conversion.file.form
    names = [name.replace("relu", "conv") for name in layer_names(network) if name.startswith("relu")]
    if "whole" not in conversion.file.form:
        names = names[: names.index("conv5_1") + 1]
    if "features.0.weight" in state:
        # Each convolution is followed by a ReLU, and each block by a pooling.
        prefixes = [f"features.{2 * place + int(name[4]) - 1}" for place, name in enumerate(names)]
        weights = _select(state, network, names, prefixes)
        _fold_input(weights, torch.diag(1 / IMAGENET_SD), -IMAGENET_MEAN / IMAGENET_SD, color)
        return _calibrate(weights, conversion.photographs(color))
    if "0.weight" in state and "0.bias" in state and state["0.weight"].shape == (3, 3, 1, 1):
        if network != "vgg19":
            raise BadInput(f"these are the normalized VGG-19 weights, not {network}; set network: vgg19")
        weights = _select(state, network, names, [str(index) for index in _NORMALIZED_INDICES[: len(names)]])
        _fold_input(weights, state["0.weight"].float()[:, :, 0, 0].T, state["0.bias"].float(), color)
        return weights | {"published": torch.ones(1)}
    raise BadInput("not VGG weights: expected keys like features.0.weight (the hub's) or 0.weight (vgg_normalised.pth)")


def _select(state: Weights, network: str, names: Sequence[str], prefixes: Sequence[str]) -> dict[str, Tensor]:
    weights, inputs = {}, 3
    for name, prefix in zip(names, prefixes, strict=True):
        outputs = _WIDTHS[int(name[4]) - 1]
        for part, shape in ("weight", (outputs, inputs, 3, 3)), ("bias", (outputs,)):
            tensor = state.get(f"{prefix}.{part}")
            if tensor is None or tensor.shape != shape:
                raise BadInput(
                    f"not {network} weights: {prefix}.{part} should be there with shape {shape}; "
                    "set `network` to the one that the file holds"
                )
            if not tensor.isfinite().all():
                raise BadInput(f"{prefix}.{part} holds values that are not finite; download the file again")
            weights[f"{name}.{part}"] = tensor.float().clone()
        inputs = outputs
    return weights


def _fold_input(weights: dict[str, Tensor], gains: Tensor, offset: Tensor, color: bool) -> None:
    """The network sees rgb @ gains + offset. So its first layer can take the image itself, and a plane of ones."""
    rows = torch.cat([gains if color else gains.sum(0, keepdim=True), offset[None]])
    weights["conv1_1.weight"] = torch.einsum("ocyx,pc->opyx", weights["conv1_1.weight"], rows)


def _calibrate(weights: dict[str, Tensor], photographs: Tensor) -> dict[str, Tensor]:
    """Rescale the filters as Gatys does, measuring under the max pooling that the network was trained with."""
    network = Vgg(weights, torch.device("cpu"))
    means: dict[str, Tensor] = {}
    for photograph in photographs:
        for name, output in network.walk(photograph[None], "max"):
            means[name] = means.get(name, 0) + output.mean((0, 2, 3), dtype=torch.float64) / len(photographs)
    calibrated, before = {}, torch.ones(photographs.shape[1] + 1)
    for name in network.convolutions:
        mean = means[name.replace("conv", "relu")].float()
        if not mean.mean() > 0:
            raise BadInput(f"{name} never responds to a photograph; these are not trained weights")
        mean = mean.clamp_min(mean.mean() / 10)  # a filter for color is nearly silent on gray
        calibrated[f"{name}.weight"] = weights[f"{name}.weight"] * (before / mean[:, None])[:, :, None, None]
        calibrated[f"{name}.bias"] = weights[f"{name}.bias"] / mean
        before = mean
    return calibrated
