"""What `pick` did to the images, with what was measured on the files."""

from collections.abc import Collection, Sequence

from factory.sets.aperture import FLAT_SHARE
from factory.sets.images import Written
from factory.sets.luminance import Target
from factory.sets.methods.variants import SetVariant
from factory.sets.methods.wording import pixels, spanned
from factory.sets.proof import Measures
from factory.sets.treatment import Treatment
from factory.store.database import Row
from factory.synthesis.papers import SHINE, citation

_RINGS = "the rotational average of each image's luminance amplitude spectrum, in rings of one cycle an image,"
_EQUATED = {
    "luminance": "the mean and SD of luminance were equated, with one gain and one offset for each whole image",
    "histogram": "each whole image's histogram of luminance was matched to the set's average",
    "spectrum": f"{_RINGS} and its histogram of luminance were matched to the set's averages in alternation, ending "
    "with the histogram",
}
_RINGS_ALONE = (
    f"{_RINGS} was matched to the set's average, which leaves faint ripples on a background, and then the mean and SD "
    "of luminance were equated"
)


def finishing_paragraph(
    variants: Sequence[SetVariant], how: Treatment, written: Written, proof: Sequence[Row]
) -> list[str]:
    sentences = []
    if how.changes_pictures:
        sentences.append("What is said above holds for the images as synthesized, which were then changed as follows.")
    if how.size:
        sentences.append(
            f"Stimuli and originals were resized from {pixels(written.master_sizes.values())} to "
            f"{pixels(written.sizes.values())} by cubic interpolation with antialiasing."
        )
    if how.equate and written.target:
        sentences += _equating(how, written.target, has_objects="least_background" in proof[0])
        if any(variant.params.get("color") for variant in variants):
            sentences.append(
                "Only the luminance was equated; colors kept their hues, and lost saturation where the new luminance "
                "required it."
            )
    if how.aperture and written.background is not None:
        sentences += _window(how, written.background)
    sentences += _files(variants, how, written)
    if written.measured:
        sentences += _levels_in_files(written.measured.values())
    if proof:
        sentences += _remaining_differences(how, proof[0])
    return sentences


def _equating(how: Treatment, target: Target, has_objects: bool) -> list[str]:
    done = _RINGS_ALONE if how.equate == "spectrum" and has_objects else _EQUATED[str(how.equate)]
    sentences = [f"Across all stimuli and originals, {done} (after {citation(SHINE)})."]
    if how.equate != "luminance" and how.mean is None and how.sd is None and not target.limiting_image:
        return sentences
    mean = "the set's average" if how.mean is None else f"that of gray level {how.mean:g}"
    sd = "the set's average" if how.sd is None else f"the equivalent of {how.sd:g} gray levels at that mean"
    if target.limiting_image:
        sd = f"lowered to {100 * target.kept_contrast:.0f} % of the set's average, to limit clipping"
    return [*sentences, f"The target mean was {mean}, and the target SD was {sd}."]


def _window(how: Treatment, background: float) -> list[str]:
    sentences = [
        "Each image was blended, in luminance, into a uniform background of gray level "
        f"{255 * float(how.display.levels_for(background)):.0f} of 255, by a circular window as wide as its shorter "
        f"side. The window was flat out to {100 * FLAT_SHARE:.0f} % of its radius, and fell from there along a raised "
        "cosine."
    ]
    if how.equate:
        sentences.append(
            "The equating came before the window, and was chosen so that the finished images, background included, had "
            "the target mean and SD."
        )
    return sentences


def _levels_in_files(measured: Collection[Measures]) -> list[str]:
    def span(name: str, places: int) -> str:
        return spanned(round(getattr(one, name), places) for one in measured)

    sentences = [
        f"Over each whole file, on a scale from black (0) to white (1), the mean luminance is {span('light_mean', 4)} "
        f"and its SD is {span('light_sd', 4)}.",
        f"With each pixel's luminance expressed as a gray level of 255, the mean is {span('mean', 1)} and the SD is "
        f"{span('sd', 1)}.",
    ]
    if all(one.inner_sd is not None for one in measured):
        sentences.append(f"Within the flat part of the window, the SD is {span('inner_sd', 1)} gray levels.")
    most_clipped = max(one.clipped_percent for one in measured)
    if most_clipped:
        sentences.append(f"Up to {most_clipped:.2g} % of an image's pixels have a value at an end of the range.")
    else:
        sentences.append("No pixel is clipped.")
    return sentences


def _remaining_differences(how: Treatment, overall: Row) -> list[str]:
    sentences = []
    has_objects = "least_background" in overall
    if has_objects and not how.aperture:
        backgrounds = spanned([overall["least_background"], overall["most_background"]])
        sentences.append(f"The median gray level along an image's border is {backgrounds}.")
    matches_histograms = how.equate == "histogram" or (how.equate == "spectrum" and not has_objects)
    if matches_histograms and overall["histogram_gap"] > 1:
        sentences.append(
            "The histograms agree only approximately, as flat areas were kept flat and any window changes them: two "
            f"images differ by up to {overall['histogram_gap']:g} gray levels in their 1st to 99th percentiles."
        )
    if "widest_ring_ratio" in overall:
        sentences.append(
            f"Up to the Nyquist frequency, the largest and the smallest amplitude in a ring, among images of one size, "
            f"still differ by a factor of {overall['median_ring_ratio']:.2f} in the median ring and of "
            f"{overall['widest_ring_ratio']:.2f} at most."
        )
    return sentences


def _files(variants: Sequence[SetVariant], how: Treatment, written: Written) -> list[str]:
    saved = f"Stimuli and originals were saved as {how.bits}-bit PNG files of {pixels(written.sizes.values())}"
    monitor = how.monitor
    if monitor:
        if len(monitor.levels) > 2:
            correction = f"corrected for the monitor's luminance as measured at {len(monitor.levels)} gray levels"
        elif monitor.gamma != 1:
            correction = f"corrected for a monitor gamma of {monitor.gamma:g}"
        else:
            correction = "left uncorrected, for a linearized monitor"
        return [f"{saved}.", f"The synthesized values were taken as luminance, and {correction}."]

    saved += ", for a display that follows the sRGB curve."
    are_linear = [variant.params.get("linear") is True for variant in variants]
    if all(are_linear):
        return [saved, "The models worked on luminance, which was encoded by that curve only then."]
    if any(are_linear):
        return [
            saved,
            "Where the source had been decoded to linear light, the model worked on luminance, which was encoded by "
            "that curve only then; elsewhere it worked on the encoded gray levels.",
        ]
    return [saved, "The models worked on the encoded gray levels, not on luminance."]
