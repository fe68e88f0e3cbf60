"""How the sources became the originals."""

from collections.abc import Sequence, Set

from factory.sets.methods.variants import SetVariant, said_once
from factory.sets.methods.wording import counted, listed, pixels
from factory.synthesis.settings.base import BACKGROUND, LUMINANCE, Preparation
from factory.synthesis.settings.parameters import Size

_RESIZED = "by cubic interpolation with antialiasing"


def originals_paragraph(variants: Sequence[SetVariant], lowered: Set[str]) -> list[str]:
    """`lowered` are the originals whose contrast was lowered to make room for their noise."""
    sentences = said_once(variants, lambda variant: _sentences(variant, lowered))
    of_objects = [row for variant in variants if variant.params["prepare"] == "object" for row in variant.rows]
    if doubtful := {row["source"] for row in of_objects if row.get("cutout_doubt")}:
        sentences.append(
            f"The software flagged the cut-out of {counted(len(doubtful), 'source', 'sources')} as doubtful; a picture "
            "in which it finds no object is taken whole."
        )
    return sentences


def _sentences(variant: SetVariant, lowered: Set[str]) -> list[str]:
    if not variant.setting:
        return []
    how = variant.setting.preparation()
    sentences = [_object(how, how.size) if how.method == "object" and how.size else _whole_picture(how)]
    if how.source_mean or how.source_sd:
        sentences.append(
            f"Each original was scaled linearly to {_levels(how.source_mean, how.source_sd)}, which may clip up to "
            "1 % of its pixels."
        )
    count = len(lowered & {row["original"] for row in variant.rows})
    if count and how.room_for_noise and not how.source_sd and variant.provenance.is_current:
        sentences.append(
            f"So that Gaussian noise would not clip, the contrast of {counted(count, 'original', 'originals')} was "
            f"lowered linearly towards gray level {how.source_mean or BACKGROUND:g}, until the mean ± 3 SD lay within "
            "the range."
        )
    return sentences


def _colors(how: Preparation) -> list[str]:
    steps = ["decoded from sRGB to linear light"] if how.linear else []
    if how.color:
        return steps or ["kept in sRGB color"]
    red, green, blue = LUMINANCE
    return [*steps, f"converted to gray ({red} R + {green} G + {blue} B)"]


def _levels(mean: float | None, sd: float | None) -> str:
    parts = [f"{name} of {value:g}" for name, value in (("a mean", mean), ("an SD", sd)) if value is not None]
    return f"{listed(parts)} gray levels of 255"


def _whole_picture(how: Preparation) -> str:
    if how.method == "none" or not how.size:
        return f"Each source was {listed(_colors(how))}, at its own size."
    shape = "a square" if how.size.height == how.size.width else "the proportions of the frame"
    steps = [*_colors(how), f"cropped centrally to {shape}", f"resized to {pixels([how.size])} {_RESIZED}"]
    return f"Each source was {listed(steps)}."


def _object(how: Preparation, frame: Size) -> str:
    steps = ["cut out automatically (by its transparency, or else by its plain background)", *_colors(how)]
    if how.object_mean is not None or how.object_sd is not None:
        steps.append(f"scaled to {_levels(how.object_mean, how.object_sd)}")
    box = Size(round(how.object_size * frame.height), round(how.object_size * frame.width))
    steps.append(f"resized {_RESIZED} to fit within {pixels([box])}")
    field = f"a uniform field of {pixels([frame])} and gray level {BACKGROUND} of 255"
    if how.eccentricity is None:
        steps.append(f"centered on {field}")
    else:
        distance = round(how.eccentricity * frame.width)
        steps.append(f"drawn twice on {field}, {distance} px to the left and right of a small black fixation cross")
    return f"Each object was {listed(steps)}."
