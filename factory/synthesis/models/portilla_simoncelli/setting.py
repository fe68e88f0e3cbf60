"""The Portilla-Simoncelli texture, as Wallis et al. (2017) used it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Self

from factory.errors import BadInput, unknown
from factory.synthesis.optimized import Optimized
from factory.synthesis.papers import PORTILLA, WALLIS
from factory.synthesis.settings.base import CLEANER_SOURCES, Change, Provenance, redefault, truer_rows
from factory.synthesis.settings.parameters import parameter
from factory.synthesis.settings.pyramid import GROUPS, Pyramidal
from factory.synthesis.settings.texture import REFINED_CHANGE, Texture, fewer_iterations, gaussian_continuum

_UNMATCHED_AS_PUBLISHED = Change(3, "with recipe: paper, the histogram is not matched by default")
_MORE_STATISTICS = (
    "Covariances of the real bands, and the coarsest scale's outer lags and parents, are matched along with their "
    "groups of statistics; the original software measures them without imposing them."
)
_SHAPED_START = (
    "The starting noise is first given the band variances and autocorrelations of the statistics, instead of being "
    "white."
)
_MATCHED = "The histogram is matched too, which Wallis et al. (2017) did only for their CNN textures."


def _read_groups(text: str) -> str | None:
    """In a fixed order, so that the order in which they were written makes no other stimulus."""
    names = {name.strip() for name in text.lower().split("+")}
    if names <= {"none", "null", "nothing"}:
        return None
    for name in sorted(names - set(GROUPS)):
        raise BadInput(unknown("group", name, GROUPS))
    return "+".join(sorted(names, key=GROUPS.index))


@dataclass(frozen=True, kw_only=True)
class PortillaSimoncelli(Texture, Pyramidal):
    model = "ps"
    summary = "Portilla-Simoncelli texture: statistics of a steerable pyramid"
    implementation = f"{__package__}.model:TextureModel"
    revision = 3
    papers = PORTILLA, WALLIS
    plain_iterations = 700
    changes = (
        Change(2, "its start and weights are new, so that periodic sources keep their pattern"),
        REFINED_CHANGE,
        fewer_iterations(plain_iterations),
        CLEANER_SOURCES,
        truer_rows(3),
        gaussian_continuum(3),
        _UNMATCHED_AS_PUBLISHED,
    )
    departures = (
        "The statistics are matched by L-BFGS on one loss instead of by alternating projections.",
        _MORE_STATISTICS,
        _SHAPED_START,
        "No dither is added to the source before it is measured.",
        _MATCHED,
    )

    iterations: int = redefault(Optimized, "iterations", 200)
    omit: str | None = parameter(
        None, f"Groups of statistics to leave out, joined by +: {', '.join(GROUPS)}", read=_read_groups, formerly=None
    )

    @classmethod
    def read(cls, given: Mapping[str, object]) -> Self:
        """Without the marginals, nothing is matched at the end by default. Nor did Wallis et al. match this model."""
        omits_marginals = "marginals" in str(given.get("omit")).lower()
        is_as_published = str(given.get("recipe")).strip().lower() == "paper"
        if omits_marginals or is_as_published:
            given = {"match": "none", **given}
        return super().read(given)

    def as_meant_at(self, revision: int, given: Collection[str]) -> Self:
        earlier = super().as_meant_at(revision, given)
        if revision < _UNMATCHED_AS_PUBLISHED.revision and "match" not in given and self.matches("marginals"):
            return replace(earlier, match="histogram")
        return earlier

    def matches(self, group: str) -> bool:
        return group not in (self.omit or "").split("+")

    def check(self) -> None:
        if not any(map(self.matches, GROUPS)):
            raise BadInput("omit leaves no statistics; keep at least one group")
        if self.match == "histogram" and not self.matches("marginals"):
            raise BadInput("match: histogram would bring the omitted marginals back; set match: none or contrast")
        super().check()

    def aim(self) -> str:
        return "It matches the marginal and joint statistics of a complex steerable pyramid over the whole image"

    def keeps_range(self) -> bool:
        return self.matches("marginals")

    def method_sentences(self, provenance: Provenance) -> list[str]:
        sentences = super().method_sentences(provenance)
        if self.mix_with or self.naturalness is not None:
            sentences.append("Means of magnitudes were averaged as squares, to agree with the bands' mean variances.")
        if not self.matches("marginals"):
            sentences.append("The pixels' mean and variance stayed in the loss when the marginals were left out.")
        return sentences

    def departure_conditions(self) -> dict[str, bool]:
        return {_SHAPED_START: self.matches("autocorrelations"), _MATCHED: self.match == "histogram"}


SETTINGS = (PortillaSimoncelli,)
