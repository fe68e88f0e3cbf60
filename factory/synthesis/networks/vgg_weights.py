"""Brings published VGG weights into one form: gray or RGB input in 0..1, and a mean activation of 1 for each filter.

Two layouts are read. That of torchvision and Hugging Face has keys like `features.0.weight`, and is calibrated here.
That of AdaIN's `vgg_normalised.pth` has keys like `0.weight`, and is calibrated already. The result has keys like
`conv1_1.weight`.
"""

from collections.abc import Mapping

import torch
from torch import Tensor

from factory.errors import BadInput
from factory.synthesis.api import Conversion, Weights
from factory.synthesis.networks.vgg import Vgg
from factory.synthesis.networks.weight_files import read_tensors
from factory.synthesis.settings.network import layer_names

IMAGENET_MEAN = torch.tensor([0.485, 0.456, 0.406])
IMAGENET_SD = torch.tensor([0.229, 0.224, 0.225])
_FILTERS_BY_BLOCK = {1: 64, 2: 128, 3: 256, 4: 512, 5: 512}
# Where conv1_1, conv1_2 and so on stand among the modules of `vgg_normalised.pth`.
_NORMALIZED_INDICES = (2, 5, 9, 12, 16, 19, 22, 25, 29, 32, 35, 38, 42, 45, 48, 51)


def convert_file(conversion: Conversion) -> dict[str, Tensor]:
    """Converts the file that `settings.network.network_file` declares."""
    state = read_tensors(conversion.path)
    if "features.0.weight" in state:
        return _from_torchvision(state, conversion)
    if "0.weight" in state and "0.bias" in state and state["0.weight"].shape == (3, 3, 1, 1):
        return _from_normalized(state, conversion)
    raise BadInput("not VGG weights: expected keys like features.0.weight (the hub's) or 0.weight (vgg_normalised.pth)")


def _from_torchvision(state: Weights, conversion: Conversion) -> dict[str, Tensor]:
    prefixes = {}
    for earlier_convolutions, name in enumerate(_convolution_names(conversion)):
        # Each convolution is followed by a ReLU, and each block by a pooling.
        earlier_poolings = _block_of(name) - 1
        prefixes[name] = f"features.{2 * earlier_convolutions + earlier_poolings}"
    weights = _checked_convolutions(state, prefixes, conversion.file.name)

    color = "color" in conversion.file.form
    _fold_input(weights, torch.diag(1 / IMAGENET_SD), -IMAGENET_MEAN / IMAGENET_SD, color=color)
    return _calibrated(weights, conversion.photographs(color))


def _from_normalized(state: Weights, conversion: Conversion) -> dict[str, Tensor]:
    network = conversion.file.name
    if network != "vgg19":
        raise BadInput(f"these are the normalized VGG-19 weights, not {network}; set network: vgg19")
    prefixes = dict(zip(_convolution_names(conversion), map(str, _NORMALIZED_INDICES), strict=False))
    weights = _checked_convolutions(state, prefixes, network)

    # Its first module is a 1 x 1 convolution that standardizes the colors.
    gains = state["0.weight"].float()[:, :, 0, 0].T
    _fold_input(weights, gains, state["0.bias"].float(), color="color" in conversion.file.form)
    return weights | {"published": torch.ones(1)}  # this mark tells the published decoder that it fits


def _convolution_names(conversion: Conversion) -> list[str]:
    """The convolutions that the model needs, in the network's order."""
    layers = layer_names(conversion.file.name)
    names = [layer.replace("relu", "conv") for layer in layers if layer.startswith("relu")]
    if "whole" in conversion.file.form:
        return names
    return names[: names.index("conv5_1") + 1]


def _block_of(convolution: str) -> int:
    return int(convolution.removeprefix("conv")[0])


def _checked_convolutions(state: Weights, prefixes: Mapping[str, str], network: str) -> dict[str, Tensor]:
    """Copies the convolutions under their own names. `prefixes` has, by that name, how their keys start in `state`."""
    weights = {}
    inputs = 3
    for name, prefix in prefixes.items():
        outputs = _FILTERS_BY_BLOCK[_block_of(name)]
        weights[f"{name}.weight"] = _checked_tensor(state, f"{prefix}.weight", (outputs, inputs, 3, 3), network)
        weights[f"{name}.bias"] = _checked_tensor(state, f"{prefix}.bias", (outputs,), network)
        inputs = outputs
    return weights


def _checked_tensor(state: Weights, key: str, shape: tuple[int, ...], network: str) -> Tensor:
    if key not in state or state[key].shape != shape:
        raise BadInput(
            f"not {network} weights: {key} should be there with shape {shape}; "
            "set `network` to the one that the file holds"
        )
    if not state[key].isfinite().all():
        raise BadInput(f"{key} holds values that are not finite; download the file again")
    return state[key].float().clone()


def _fold_input(weights: dict[str, Tensor], gains: Tensor, offset: Tensor, *, color: bool) -> None:
    """Changes conv1_1, which expects `rgb @ gains + offset`, so that it takes the image itself and a plane of ones."""
    if not color:
        gains = gains.sum(0, keepdim=True)  # gray is equal parts of red, green and blue
    planes_to_inputs = torch.cat([gains, offset[None]])
    weights["conv1_1.weight"] = torch.einsum("ocyx,pc->opyx", weights["conv1_1.weight"], planes_to_inputs)


def _calibrated(weights: dict[str, Tensor], photographs: Tensor) -> dict[str, Tensor]:
    """Rescales each filter to a mean activation of 1 over the photographs, as Gatys et al. (2015) did over ImageNet."""
    network = Vgg(weights, torch.device("cpu"))
    activations = _mean_activations(network, photographs)
    calibrated = {}
    input_scales = torch.ones(photographs.shape[1] + 1)  # the image's channels and the plane of ones
    for name in network.convolutions:
        means = activations[name.replace("conv", "relu")].float()
        responds = means.mean() > 0  # false for NaN too
        if not responds:
            raise BadInput(f"{name} never responds to a photograph; these are not trained weights")
        scales = means.clamp_min(means.mean() / 10)  # a filter for color is nearly silent on gray
        # The layer before has been divided by its scales, which this one's weights make up for.
        factors = input_scales / scales[:, None]
        calibrated[f"{name}.weight"] = weights[f"{name}.weight"] * factors[:, :, None, None]
        calibrated[f"{name}.bias"] = weights[f"{name}.bias"] / scales
        input_scales = scales
    return calibrated


def _mean_activations(network: Vgg, photographs: Tensor) -> dict[str, Tensor]:
    """By layer, the mean of each filter. They are measured under the max pooling that the network was trained with."""
    means: dict[str, Tensor] = {}
    for photograph in photographs:
        for layer, output in network.walk(photograph[None], "max"):
            means[layer] = means.get(layer, 0) + output.mean((0, 2, 3), dtype=torch.float64) / len(photographs)
    return means
