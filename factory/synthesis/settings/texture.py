"""The parameters of texture models: their recipe, continua and morphs, and the size of their output."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from factory.errors import BadInput
from factory.synthesis.optimized import Optimized
from factory.synthesis.papers import BRIAND, NATURALNESS, citation
from factory.synthesis.settings.base import ModelFile, Provenance, UserFiles
from factory.synthesis.settings.parameters import Size, parameter, read_number, read_size
from factory.synthesis.settings.pictures import check_picture, picture_files, picture_name, with_picture_named
from factory.synthesis.settings.source_levels import WithSourceLevels


@dataclass(frozen=True, kw_only=True)
class Texture(Optimized, WithSourceLevels):
    kind = "texture"
    # The declared default of `iterations` is for the refined recipe with match: histogram. All others need this many.
    plain_iterations: ClassVar[int] = 1000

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

    @classmethod
    def read(cls, given: Mapping[str, object]) -> Self:
        setting = super().read(given)
        is_refined = setting.recipe == "refined" and setting.match == "histogram"
        if is_refined or "iterations" in given:
            return setting
        return replace(setting, iterations=cls.plain_iterations)

    def check(self) -> None:
        if not self.mix_with and self.mix != self.parameters()["mix"].default:
            raise BadInput("mix has no second picture; add mix_with: FILE, or remove mix")
        check_picture(self, "mix_with")
        if self.output_size:
            self.check_size(self.output_size)
        super().check()

    @property
    def is_blend(self) -> bool:
        """Whether the stimulus is a level of a continuum or of a morph."""
        return self.naturalness is not None or bool(self.mix_with)

    def holds_histogram(self) -> bool:
        # A morph's mean statistics can need more contrast than its mean histogram has. Forcing both would draw dots.
        if self.mix_with is not None and 0 < self.mix < 1:
            return False
        return self.recipe == "refined" and super().holds_histogram()

    def keeps_range(self) -> bool:
        """Whether a stimulus's pixels stay between the darkest and the lightest of its original."""
        return True

    def needs_room_for_noise(self) -> bool:
        # This holds at a naturalness of 1 too, so that all levels of a continuum have the same original.
        return self.naturalness is not None

    def output_frame(self, frame: Size) -> Size:
        return self.output_size or frame

    def files(self) -> tuple[ModelFile, ...]:
        return *super().files(), *picture_files(self, "mix_with")

    def without_paths(self, user_files: UserFiles) -> Self:
        return with_picture_named(super().without_paths(user_files), "mix_with", user_files)

    def methods_values(self) -> dict[str, Any]:
        values = super().methods_values()
        if not self.mix_with:
            values["mix"] = None
        return values

    def method_sentences(self, provenance: Provenance) -> list[str]:
        sentences = super().method_sentences(provenance)
        if self.naturalness is not None:
            sentences.append(
                "The target statistics were those of the original, weighted by the naturalness, plus those of a "
                "phase-scrambled version of it, weighted by 1 minus the naturalness (after "
                f"{citation(NATURALNESS)})."
            )
        if self.mix_with:
            name = picture_name(self.mix_with)
            sentences.append(
                "The target statistics were a weighted mean of those of the original and of a second picture, "
                f"{provenance.quote(name)}, which was prepared in the same way (after {citation(BRIAND)})."
            )
        if self.keeps_range():
            limits = "the pictures that gave the target statistics" if self.is_blend else "the original"
            sentences.append(f"The descent kept the pixels within the range of {limits}.")
        if self.output_size:
            height, width = self.output_size
            sentences.append(f"The stimuli were {height} px high and {width} px wide, at the scale of their originals.")
        if self.tile:
            sentences.append("The stimuli wrap around at their edges.")
        return sentences

    def palette(self, provenance: Provenance) -> str:
        if not self.is_blend:
            return super().palette(provenance)
        blend = "a blend of the sorted pixels of the pictures that gave its target statistics, with the same weights"
        if provenance.is_current and not self.mix_with:  # earlier revisions did not rescale a continuum
            return f"{blend}, rescaled to the original's mean and SD"
        return blend
