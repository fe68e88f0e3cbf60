"""What the texture models declare: their recipe, and targets that are computed from statistics."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

from factory.errors import BadInput
from factory.synthesis.optimized import Optimized
from factory.synthesis.parameters import Size, parameter, read_number, read_size
from factory.synthesis.setting import Change, ModelFile
from factory.synthesis.source_levels import WithSourceLevels

REFINED_CHANGE = Change(2, "by default the descent keeps the histogram", {"recipe": "paper"}, added=("recipe",))
REFINED_DEPARTURE = (
    "With recipe refined and match histogram, the last iterations (up to a third) descend on the histogram-matched "
    "image, so that the stimulus has both the original's histogram and the model's statistics; Wallis et al. match "
    "the histogram once, after the descent."
)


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

    @classmethod
    def methods_text(cls, values: Mapping[str, Any], hashes: Sequence[str], quote: Callable[[object], str]) -> str:
        second = {"mix_with": quote(values["mix_with"]), "mix": values.get("mix", 0.5)} if "mix_with" in values else {}
        return super().methods_text({**values, **second}, hashes, quote)

    @classmethod
    def option_sentences(cls, values: Mapping[str, Any]) -> list[str]:
        sentences = {
            "naturalness": "The target statistics were those of the original, weighted by the naturalness, plus those "
            "of its phase-scrambled version (after Freeman, Ziemba, Heeger, Simoncelli & Movshon, 2013); what was "
            "matched at the end was blended likewise.",
            "mix_with": "The target statistics were a weighted mean of those of the original and of the second picture "
            "(after Briand & Vacher, 2021); what was matched was blended likewise, and between the two "
            "ends it was matched only once, after the descent.",
            "output_size": "The stimuli were synthesized at the output size, at the scale of their originals.",
            "tile": "The stimuli wrap around at their edges.",
        }
        return [sentence for name, sentence in sentences.items() if name in values] + super().option_sentences(values)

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
