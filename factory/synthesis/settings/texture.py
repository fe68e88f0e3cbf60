"""What the texture models declare: their recipe, and targets that are computed from statistics."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

from factory.errors import BadInput
from factory.synthesis.optimized import Optimized
from factory.synthesis.papers import BRIAND, NATURALNESS, citation
from factory.synthesis.settings.base import Change, ModelFile, Provenance
from factory.synthesis.settings.parameters import Size, parameter, read_number, read_size
from factory.synthesis.settings.source_levels import WithSourceLevels

REFINED_CHANGE = Change(2, "by default the descent keeps the histogram", {"recipe": "paper"}, added=("recipe",))


def fewer_iterations(before: int) -> Change:
    return Change(2, "by default it takes fewer iterations", {"iterations": before})


def gaussian_continuum(revision: int) -> Change:
    return Change(
        revision,
        "all levels of naturalness have one contrast, at which their noise does not clip",
        {"naturalness": 1.0},
        added=("naturalness",),
    )


@dataclass(frozen=True, kw_only=True)
class Texture(Optimized, WithSourceLevels):
    kind = "texture"
    plain_iterations: ClassVar[int] = 1000  # the default wherever the refined recipe does not make up for fewer

    recipe: str = parameter(
        "refined",
        "With match: histogram, whether the descent keeps the histogram, or it is matched once at the end",
        choices=("refined", "paper"),
    )
    naturalness: float | None = parameter(
        None,
        "A level of a continuum, from Gaussian noise with the original's spectrum (0) to the texture (1)",
        read=read_number,
        between=(0, 1),
        formerly=None,
    )
    mix_with: str | None = parameter(None, "A second picture, whose statistics are mixed in", formerly=None)
    mix: float = parameter(0.5, "The second picture's share", between=(0, 1), formerly=0.5)
    output_size: Size | None = parameter(
        None, "The stimulus's pixels, if not `size`; the scale stays the same", read=read_size, formerly=None
    )
    tile: bool = parameter(False, "Whether the stimulus wraps around at its edges", formerly=False)

    def check(self) -> None:
        if not self.mix_with and self.mix != self.parameters()["mix"].default:
            raise BadInput("mix has no second picture; add mix_with: FILE, or remove mix")
        if self.mix_with and not self.size:
            raise BadInput("mix_with needs both pictures at one size; give a `size`")
        if self.mix_with and "://" in self.mix_with:
            raise BadInput("mix_with must be a local file or a sample; copy the picture beside the manifest")
        if self.output_size:
            self.check_size(self.output_size)
        super().check()

    def needs_room_for_noise(self) -> bool:
        """Also at a naturalness of 1, so that all levels of a continuum have one original."""
        return self.naturalness is not None

    def output_frame(self, frame: Size) -> Size:
        return self.output_size or frame

    def files(self) -> tuple[ModelFile, ...]:
        second = ModelFile("mix_with", "picture", given=self.mix_with, picture=(self.preparation(), self.white))
        return *super().files(), *([second] if self.mix_with else [])

    def without_paths(self, found: Mapping[str, tuple[str, Path | None]]) -> Self:
        """The second picture keeps its name beside its hash, so that people can tell the variants apart."""
        setting, (sha256, path) = super().without_paths(found), found.get("mix_with", ("", None))
        return replace(setting, mix_with=f"{path.name}#{sha256[:8]}") if path else setting

    def phrased_values(self) -> dict[str, Any]:
        return super().phrased_values() | ({} if self.mix_with else {"mix": None})

    def keeps_range(self) -> bool:
        """Whether a stimulus's pixels stay between the darkest and the lightest of its original."""
        return True

    def method_sentences(self, provenance: Provenance) -> list[str]:
        sentences = super().method_sentences(provenance)
        if self.naturalness is not None:
            sentences.append(
                "The target statistics were those of the original, weighted by the naturalness, plus those of a "
                "phase-scrambled version of it, weighted by 1 minus the naturalness (after "
                f"{citation(NATURALNESS)})."
            )
        if self.mix_with:
            second = provenance.quote(self.mix_with.rpartition("#")[0])
            sentences.append(
                f"The target statistics were a weighted mean of those of the original and of a second picture, "
                f"{second}, which was prepared in the same way (after {citation(BRIAND)})."
            )
        if self.keeps_range():
            is_blend = self.naturalness is not None or self.mix_with
            limits = "the pictures that gave the target statistics" if is_blend else "the original"
            sentences.append(f"The descent kept the pixels within the range of {limits}.")
        if self.output_size:
            height, width = self.output_size
            sentences.append(f"The stimuli were {height} px high and {width} px wide, at the scale of their originals.")
        if self.tile:
            sentences.append("The stimuli wrap around at their edges.")
        return sentences

    def palette(self, provenance: Provenance) -> str:
        if self.naturalness is None and not self.mix_with:
            return super().palette(provenance)
        blend = "a blend of the sorted pixels of the pictures that gave its target statistics, with the same weights"
        if provenance.is_current and not self.mix_with:
            return f"{blend}, rescaled to the original's mean and SD"
        return blend

    @classmethod
    def read(cls, given: Mapping[str, object]) -> Self:
        setting = super().read(given)
        if "iterations" in given or (setting.recipe, setting.match) == ("refined", "histogram"):
            return setting
        return replace(setting, iterations=cls.plain_iterations)

    def holds_histogram(self) -> bool:
        # A morph's mean statistics can need more contrast than its mean histogram has. Forcing both would draw dots.
        is_between = self.mix_with is not None and 0 < self.mix < 1
        return self.recipe == "refined" and not is_between and super().holds_histogram()
