"""What `pick` did to the images, with what was measured on the files."""

from collections.abc import Sequence

from factory.sets.aperture import FLAT_SHARE
from factory.sets.images import Written
from factory.sets.luminance import MOST_CLIPPED, Target
from factory.sets.methods.variants import SetVariant
from factory.sets.methods.wording import pixels, spanned
from factory.sets.treatment import Treatment
from factory.store.database import Row
from factory.synthesis.papers import SHINE, citation

_RINGS = "the rotational averages of the Fourier amplitudes, in rings of one cycle an image"
_EQUATED = {
    "luminance": "the mean and SD of luminance were equated, by one gain and one offset for each whole image",
    "histogram": "the histograms of luminance were matched to the set's average, over each whole image",
    "spectrum": f"{_RINGS}, and the histograms of luminance were matched to the set's averages, in turns that ended "
    "with the histograms",
}
_RINGS_ALONE = f"{_RINGS}, were matched to the set's average, and then the mean and SD of luminance were equated"


def finishing_paragraph(
    variants: Sequence[SetVariant], how: Treatment, written: Written, proof: Sequence[Row]
) -> list[str]:
    sentences = []
    if how.size:
        sentences.append(
            f"Stimuli and originals were resized from {pixels(written.master_sizes.values())} to "
            f"{pixels(written.sizes.values())} by cubic interpolation with antialiasing."
        )
    if how.aperture and written.background is not None:
        sentences.append(
            "Each stimulus and original was put in a circular window as wide as the image's shorter side. The window "
            f"was flat out to {100 * FLAT_SHARE:.0f} % of its radius, and fell from there along a raised cosine to a "
            f"uniform background of gray level {255 * float(how.display.levels_for(written.background)):.0f} of 255."
        )
    if how.equate and written.target:
        sentences += _equating(how, written.target, proof[0])
        if any(variant.params.get("color") for variant in variants):
            sentences.append("Colors kept their hues, and lost saturation where the new luminance required it.")
    return sentences + _files(variants, how, written)


def _equating(how: Treatment, target: Target, overall: Row) -> list[str]:
    def measured(name: str) -> str:
        return spanned([overall[f"least_{name}"], overall[f"most_{name}"]])

    has_objects = "least_background" in overall
    matches_histograms = how.equate == "histogram" or (how.equate == "spectrum" and not has_objects)
    done = _RINGS_ALONE if how.equate == "spectrum" and has_objects else _EQUATED[str(how.equate)]
    sentences = [f"Across all stimuli and originals, {done} (after {citation(SHINE)})."]
    if how.aperture:
        sentences.append("The mean and SD were equated for the finished images, with their window and background.")
    mean = "the set's average" if how.mean is None else f"that of gray level {how.mean:g}"
    sd = "the set's average" if how.sd is None else f"what {how.sd:g} gray levels amount to at that mean"
    if target.limiting_image:
        sd = f"{100 * target.kept_contrast:.0f} % of the set's average, so that no image would clip by much over "
        sd += f"{100 * MOST_CLIPPED:g} % at black or at white"
    sentences += [
        f"The target mean was {mean}, and the target SD was {sd}.",
        f"In the files, on a scale from black (0) to white (1), the mean luminance is {measured('light_mean')} and its "
        f"SD is {measured('light_sd')}; in gray levels of 255, the mean is {measured('mean')} and the SD is "
        f"{measured('sd')}.",
        f"At most {overall['most_clipped_percent']:g} % of an image's pixels are black or white.",
    ]
    if has_objects and not how.aperture:
        sentences.append(f"The gray level at the images' borders is {measured('background')}.")
    if matches_histograms:
        sentences.append(
            "The match was only approximate for any image with large flat areas, which an exact one would have "
            "speckled. Between any two images, the "
            f"1st to 99th percentiles differ by at most {overall['histogram_gap']:g} gray levels."
        )
    if "widest_ring_ratio" in overall:
        sentences.append(
            "Between any two images of one size, a ring's mean amplitude differs by a factor of at most "
            f"{overall['widest_ring_ratio']:g}, up to the Nyquist frequency."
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
