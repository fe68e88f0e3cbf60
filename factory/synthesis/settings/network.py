"""The parameters and the weights file of models with a VGG network."""

from dataclasses import dataclass

from factory.synthesis.papers import VGG, citation
from factory.synthesis.settings.base import ModelFile, Provenance, Setting
from factory.synthesis.settings.parameters import parameter

CONVOLUTIONS_PER_BLOCK = {"vgg19": (2, 2, 4, 4, 4), "vgg16": (2, 2, 3, 3, 3)}


def layer_names(network: str) -> list[str]:
    """The network's layers in their order: relu1_1, relu1_2, pool1, relu2_1 and so on."""
    names = []
    for block, convolutions in enumerate(CONVOLUTIONS_PER_BLOCK[network], 1):
        names += [f"relu{block}_{number}" for number in range(1, convolutions + 1)]
        names.append(f"pool{block}")
    return names


def network_file(network: str, path: str | None = None, *, whole: bool = False, color: bool = False) -> ModelFile:
    """The network's weights, from the user's `path` or else from Hugging Face.

    Unless it is wanted `whole`, the network ends at relu5_1, which spares a third to a half of the weights.
    """
    options = []
    if whole:
        options.append("whole")
    if color:
        options.append("color")
    other_network = "vgg16" if network == "vgg19" else "vgg19"
    return ModelFile(
        parameter="weights",
        name=network,
        convert="factory.synthesis.networks.vgg_weights:convert_file",
        given=path,
        repository=f"timm/{network}.tv_in1k",
        way_out=f"set `weights` to a local file, or set network: {other_network}",
        form="-".join(options) if options else "1",
    )


@dataclass(frozen=True, kw_only=True)
class WithNetwork(Setting):
    network: str = parameter("vgg19", "The pretrained network", choices=tuple(CONVOLUTIONS_PER_BLOCK))
    weights: str | None = parameter(None, "A local weights file, in place of the hub's")

    def files(self) -> tuple[ModelFile, ...]:
        return (network_file(self.network, self.weights, whole=self.needs_whole_network(), color=self.color),)

    def needs_whole_network(self) -> bool:
        """Whether the model reads a layer beyond relu5_1."""
        return False

    def method_sentences(self, provenance: Provenance) -> list[str]:
        origin = "a local file" if self.weights else f"`{network_file(self.network).repository}` on Hugging Face"
        name = self.network.upper().replace("VGG", "VGG-")
        network = (
            f"The network was {name} ({citation(VGG)}), with the weights of {origin} "
            f"(SHA-256 {provenance.hashes[0][:12]}…)."
        )
        return [network, *super().method_sentences(provenance)]
