"""The Portilla-Simoncelli texture, as Wallis et al. (2017) used it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Self

from factory.errors import BadInput, unknown
from factory.synthesis.optimized import Optimized
from factory.synthesis.papers import PORTILLA, WALLIS
from factory.synthesis.settings.base import Change, Provenance, redefault
from factory.synthesis.settings.changes import (
    CLEANER_SOURCES,
    REFINED_RECIPE,
    fewer_iterations,
    gaussian_continuum,
    stricter_checks,
)
from factory.synthesis.settings.parameters import parameter
from factory.synthesis.settings.pyramid import GROUPS, Pyramidal
from factory.synthesis.settings.texture import Texture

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
    """Reads groups of statistics joined by +. They are put in a fixed order, so that any order gives the same id."""
    names = {name.strip() for name in text.lower().split("+")}
    if names <= {"none", "null", "nothing"}:
        return None
    unknown_names = names - set(GROUPS)
    if unknown_names:
        raise BadInput(unknown("group", min(unknown_names), GROUPS))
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
        REFINED_RECIPE,
        fewer_iterations(plain_iterations),
        CLEANER_SOURCES,
        stricter_checks(3),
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
        """`match` defaults to none in two cases.

        Matching would bring omitted marginals back, and Wallis et al. (recipe: paper) did not match this model.
        """
        omits_marginals = "marginals" in str(given.get("omit")).lower()
        is_as_published = str(given.get("recipe")).strip().lower() == "paper"
        if omits_marginals or is_as_published:
            given = {"match": "none", **given}
        return super().read(given)

    def as_meant_at(self, revision: int, given: Collection[str]) -> Self:
        earlier = super().as_meant_at(revision, given)
        matched_by_default = revision < _UNMATCHED_AS_PUBLISHED.revision and self.keeps_group("marginals")
        if matched_by_default and "match" not in given:
            return replace(earlier, match="histogram")
        return earlier

    def keeps_group(self, group: str) -> bool:
        return self.omit is None or group not in self.omit.split("+")

    def check(self) -> None:
        if not any(self.keeps_group(group) for group in GROUPS):
            raise BadInput("omit leaves no statistics; keep at least one group")
        if self.match == "histogram" and not self.keeps_group("marginals"):
            raise BadInput("match: histogram would bring the omitted marginals back; set match: none or contrast")
        super().check()

    def aim(self) -> str:
        return "It matches the marginal and joint statistics of a complex steerable pyramid over the whole image"

    def keeps_range(self) -> bool:
        return self.keeps_group("marginals")

    def method_sentences(self, provenance: Provenance) -> list[str]:
        sentences = super().method_sentences(provenance)
        if self.is_blend:
            sentences.append("Means of magnitudes were averaged as squares, to agree with the bands' mean variances.")
        if not self.keeps_group("marginals"):
            sentences.append("The pixels' mean and variance stayed in the loss when the marginals were left out.")
        return sentences

    def departure_conditions(self) -> dict[str, bool]:
        return {_SHAPED_START: self.keeps_group("autocorrelations"), _MATCHED: self.match == "histogram"}


SETTINGS = (PortillaSimoncelli,)
