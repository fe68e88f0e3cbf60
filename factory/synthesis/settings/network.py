"""What the models with a VGG network declare."""

from dataclasses import dataclass

from factory.synthesis.papers import VGG, citation
from factory.synthesis.settings.base import ModelFile, Provenance, Setting
from factory.synthesis.settings.parameters import parameter

CONVOLUTIONS_PER_BLOCK = {"vgg19": (2, 2, 4, 4, 4), "vgg16": (2, 2, 3, 3, 3)}


def layer_names(network: str) -> list[str]:
    """In the network's order."""
    return [
        name
        for block, count in enumerate(CONVOLUTIONS_PER_BLOCK[network], 1)
        for name in [*(f"relu{block}_{index + 1}" for index in range(count)), f"pool{block}"]
    ]


def network_file(network: str, given: str | None = None, whole: bool = False, color: bool = False) -> ModelFile:
    """Unless it is wanted `whole`, a network ends at relu5_1, which spares a third to a half of the weights."""
    other = next(name for name in CONVOLUTIONS_PER_BLOCK if name != network)
    return ModelFile(
        "weights",
        network,
        "factory.synthesis.networks.vgg_weights:convert_file",
        given,
        repository=f"timm/{network}.tv_in1k",
        way_out=f"set `weights` to a local file, or set network: {other}",
        form="-".join(["whole"] * whole + ["color"] * color) or "1",
    )


@dataclass(frozen=True, kw_only=True)
class WithNetwork(Setting):
    network: str = parameter("vgg19", "The pretrained network", choices=tuple(CONVOLUTIONS_PER_BLOCK))
    weights: str | None = parameter(None, "A local weights file, in place of the hub's")

    def files(self) -> tuple[ModelFile, ...]:
        return (network_file(self.network, self.weights, self.needs_whole_network(), self.color),)

    def needs_whole_network(self) -> bool:
        return False

    def method_sentences(self, provenance: Provenance) -> list[str]:
        origin = "a local file" if self.weights else f"`{network_file(self.network).repository}` on Hugging Face"
        name = self.network.upper().replace("VGG", "VGG-")
        network = (
            f"The network was {name} ({citation(VGG)}), with the weights of {origin} "
            f"(SHA-256 {provenance.hashes[0][:12]}…)."
        )
        return [network, *super().method_sentences(provenance)]
