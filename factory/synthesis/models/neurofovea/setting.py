"""The NeuroFovea texform, with its encoder and decoder."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from factory.errors import BadInput
from factory.synthesis.papers import DEZA, NEUROFOVEA
from factory.synthesis.settings.base import Change, ModelFile, Provenance, Setting, redefault
from factory.synthesis.settings.changes import CLEANER_SOURCES, stricter_checks
from factory.synthesis.settings.network import WithNetwork
from factory.synthesis.settings.objects import CUT_OUT_DEPARTURE
from factory.synthesis.settings.parameters import parameter
from factory.synthesis.settings.texform import Texform

_PUBLISHED_ALPHA = 0.8
NO_COLOR_DECODER = (
    "the built-in decoder makes only gray images; for color, give the published pair (network: vgg19, weights: "
    "vgg_normalised.pth, decoder: decoder.pth), or set color: false"
)
_ENCODER = "The encoder is VGG-16 instead of VGG-19."
_DECODER = (
    "The decoder is a small gray one that comes with the software, after which each window's mean luminance is "
    "restored."
)
_ALPHA = "The noise's share of the features (alpha) is not the 0.8 of Deza et al. (2019)."
_FADING = (
    "The texform fades towards the edge of the frame, by a soft box that depends only on the object size that was set."
)
_CONTRAST = "The contrast adjustment, which the paper does not define, matches the mean and SD of the gray levels."


@dataclass(frozen=True, kw_only=True)
class NeuroFovea(Texform, WithNetwork):
    model = "neurofovea-texform"
    summary = "NeuroFovea texform: foveated style transfer from noise, in one pass"
    implementation = f"{__package__}.model:NeuroFoveaModel"
    revision = 3
    papers = NEUROFOVEA, DEZA
    changes = (
        Change(
            2,
            "alpha is 1 by default, the decoder is new, and the background stays gray",
            defaults_before={"alpha": 0.8},
        ),
        CLEANER_SOURCES,
        stricter_checks(3),
    )
    departures = (
        _ENCODER,
        _DECODER,
        _ALPHA,
        _FADING,
        "Windows are blended by their weights instead of overwriting one another.",
        "The paper gives no fixation point; the default is that of its Fast-FS texforms.",
        _CONTRAST,
        CUT_OUT_DEPARTURE,
    )

    match: str = redefault(Setting, "match", "contrast")
    network: str = redefault(WithNetwork, "network", "vgg16")
    scale: float = redefault(Texform, "scale", 0.25)
    aspect: float = redefault(Texform, "aspect", 2.0)
    alpha: float = parameter(
        1.0, "The noise's share of the mixed features; 0.8 with AdaIN's decoder.pth", between=(0, 1)
    )
    decoder: str | None = parameter(None, "A local decoder file, in place of the built-in one")

    @classmethod
    def read(cls, given: Mapping[str, object]) -> Self:
        """The default `alpha` depends on the decoder. Ours are safetensors, so a .pth file is the published one."""
        has_published_decoder = str(given.get("decoder")).strip().lower().endswith(".pth")
        if has_published_decoder:
            given = {"alpha": _PUBLISHED_ALPHA, **given}
        return super().read(given)

    def check(self) -> None:
        if self.color and not self.decoder:
            raise BadInput(NO_COLOR_DECODER)
        super().check()

    def files(self) -> tuple[ModelFile, ...]:
        decoder = ModelFile(
            parameter="decoder",
            name="decoder",
            convert=f"{__package__}.decoder:convert",
            given=self.decoder,
            built_in=Path(__file__).with_name("decoder.safetensors"),
        )
        return *super().files(), decoder

    def aim(self) -> str:
        return (
            "In one pass, it gives the relu4_1 features of noise the original's mean and SD within windows that grow "
            "with eccentricity, and decodes them"
        )

    def method_sentences(self, provenance: Provenance) -> list[str]:
        origin = "a local file" if self.decoder else "the built-in one"
        sha256 = provenance.hashes[1]  # the network's comes first
        decoder = f"The decoder was {origin} (SHA-256 {sha256[:12]}…)."
        return [*super().method_sentences(provenance), decoder]

    def departure_conditions(self) -> dict[str, bool]:
        return super().departure_conditions() | {
            _ENCODER: self.network == "vgg16",
            _DECODER: not self.decoder,
            _ALPHA: self.alpha != _PUBLISHED_ALPHA,
            _FADING: not self.decoder and self.prepare == "object",
            _CONTRAST: self.match == "contrast",
        }

    def size_rule(self) -> tuple[int, int]:
        return 32, 8  # the units of relu4_1 lie 8 px apart

    def bytes_per_pixel(self) -> int:
        return 1000

    def seconds_per_megapixel(self) -> float:
        return 6.0


SETTINGS = (NeuroFovea,)
