"""The paragraph on how the sources became the originals."""

from collections.abc import Sequence, Set

from factory.sets.methods.variants import SetVariant, each_said_once
from factory.sets.methods.wording import listed, pixels
from factory.synthesis.settings.base import BACKGROUND, LUMINANCE, Preparation
from factory.synthesis.settings.parameters import Size
from factory.wording import counted

_BY_INTERPOLATION = "by cubic interpolation with antialiasing"


def originals_paragraph(variants: Sequence[SetVariant], lowered: Set[str]) -> list[str]:
    """`lowered` has the paths of the originals whose contrast was lowered so that their noise would not clip."""
    sentences = each_said_once(variants, lambda variant: _preparation_sentences(variant, lowered))

    doubtful_sources = set()
    for variant in variants:
        if variant.params["prepare"] == "object":
            doubtful_sources |= {row["source"] for row in variant.rows if row.get("cutout_doubt")}
    if doubtful_sources:
        sentences.append(
            f"The software flagged the cut-out of {counted(len(doubtful_sources), 'source')} as doubtful; a picture "
            "in which it finds no object is taken whole."
        )
    return sentences


def _preparation_sentences(variant: SetVariant, lowered: Set[str]) -> list[str]:
    if not variant.setting:
        return []
    preparation = variant.setting.preparation()
    if preparation.method == "object" and preparation.size:
        sentences = [_object_sentence(preparation, preparation.size)]
    else:
        sentences = [_whole_picture_sentence(preparation)]

    if preparation.source_mean or preparation.source_sd:
        levels = _mean_and_sd(preparation.source_mean, preparation.source_sd)
        sentences.append(f"Each original was scaled linearly to {levels}, which may clip up to 1 % of its pixels.")

    may_lower_contrast = preparation.room_for_noise and not preparation.source_sd and variant.provenance.is_current
    n_lowered = len(lowered & {row["original"] for row in variant.rows})
    if may_lower_contrast and n_lowered:
        sentences.append(
            f"So that Gaussian noise would not clip, the contrast of {counted(n_lowered, 'original')} was lowered "
            f"linearly towards gray level {preparation.source_mean or BACKGROUND:g}, until the mean ± 3 SD lay within "
            "the range."
        )
    return sentences


def _color_steps(preparation: Preparation) -> list[str]:
    steps = []
    if preparation.linear:
        steps.append("decoded from sRGB to linear light")
    if not preparation.color:
        red, green, blue = LUMINANCE
        steps.append(f"converted to gray ({red} R + {green} G + {blue} B)")
    if not steps:
        steps.append("kept in sRGB color")
    return steps


def _mean_and_sd(mean: float | None, sd: float | None) -> str:
    parts = []
    if mean is not None:
        parts.append(f"a mean of {mean:g}")
    if sd is not None:
        parts.append(f"an SD of {sd:g}")
    return f"{listed(parts)} gray levels of 255"


def _whole_picture_sentence(preparation: Preparation) -> str:
    steps = _color_steps(preparation)
    size = preparation.size
    if preparation.method == "none" or not size:
        return f"Each source was {listed(steps)}, at its own size."
    shape = "a square" if size.height == size.width else "the proportions of the frame"
    steps.append(f"cropped centrally to {shape}")
    steps.append(f"resized to {pixels([size])} {_BY_INTERPOLATION}")
    return f"Each source was {listed(steps)}."


def _object_sentence(preparation: Preparation, frame: Size) -> str:
    steps = ["cut out automatically (by its transparency, or else by its plain background)"]
    steps += _color_steps(preparation)
    if preparation.object_mean is not None or preparation.object_sd is not None:
        steps.append(f"scaled to {_mean_and_sd(preparation.object_mean, preparation.object_sd)}")

    box = Size(round(preparation.object_size * frame.height), round(preparation.object_size * frame.width))
    steps.append(f"resized {_BY_INTERPOLATION} to fit within {pixels([box])}")

    field = f"a uniform field of {pixels([frame])} and gray level {BACKGROUND} of 255"
    if preparation.eccentricity is None:
        steps.append(f"centered on {field}")
    else:
        distance = round(preparation.eccentricity * frame.width)
        steps.append(f"drawn twice on {field}, {distance} px to the left and right of a small black fixation cross")
    return f"Each object was {listed(steps)}."
