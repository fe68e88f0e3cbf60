"""The paragraph on what `pick` did to the images, with what was measured on the files."""

from collections.abc import Collection, Sequence

from factory.catalog.view import is_linear
from factory.sets.aperture import FLAT_SHARE
from factory.sets.display.curves import Display
from factory.sets.equating.luminance import Target
from factory.sets.equating.measuring import Measurement
from factory.sets.images import WrittenImages
from factory.sets.methods.variants import SetVariant
from factory.sets.methods.wording import pixels, spanned
from factory.sets.treatment import Treatment
from factory.store.sql.database import Row
from factory.synthesis.papers import SHINE, citation

_RINGS = "the rotational average of each image's luminance amplitude spectrum, in rings of one cycle an image,"
_WHAT_WAS_EQUATED = {
    "luminance": "the mean and SD of luminance were equated, with one gain and one offset for each whole image",
    "histogram": "each whole image's histogram of luminance was matched to the set's average",
    "spectrum": f"{_RINGS} and its histogram of luminance were matched to the set's averages in alternation, ending "
    "with the histogram",
}
_SPECTRUM_WITHOUT_HISTOGRAM = (
    f"{_RINGS} was matched to the set's average, which leaves faint ripples on a background, and then the mean and SD "
    "of luminance were equated"
)


def finishing_paragraph(
    variants: Sequence[SetVariant], treatment: Treatment, written: WrittenImages, equating: Sequence[Row]
) -> list[str]:
    """`equating` has the rows of equating.csv, of which the first is about the whole set."""
    has_objects = any(variant.params["prepare"] == "object" for variant in variants)
    sizes = pixels(file.size for file in written.files.values())

    sentences = []
    if treatment.changes_pictures:
        sentences.append("What is said above holds for the images as synthesized, which were then changed as follows.")
    if treatment.size:
        master_sizes = pixels(file.master_size for file in written.files.values())
        sentences.append(
            f"Stimuli and originals were resized from {master_sizes} to {sizes} by cubic interpolation with "
            "antialiasing."
        )
    if written.target:
        sentences += _equating_sentences(treatment, written.target, has_objects=has_objects)
        if any(variant.params.get("color") for variant in variants):
            sentences.append(
                "Only the luminance was equated; colors kept their hues, and lost saturation where the new luminance "
                "required it."
            )
    if treatment.aperture and written.background is not None:
        sentences += _window_sentences(treatment, written.background)

    saved = f"Stimuli and originals were saved as {treatment.bits}-bit PNG files of {sizes}"
    if treatment.monitor:
        sentences += [f"{saved}.", _correction_sentence(treatment.monitor)]
    else:
        sentences += [f"{saved}, for a display that follows the sRGB curve.", _srgb_sentence(variants)]

    if treatment.changes_pictures:
        sentences += _measured_sentences(written.measurements().values())
    if equating:
        sentences += _remaining_differences(treatment, equating[0], has_objects=has_objects)
    return sentences


def _equating_sentences(treatment: Treatment, target: Target, *, has_objects: bool) -> list[str]:
    if treatment.equates_spectra and has_objects:
        what_was_done = _SPECTRUM_WITHOUT_HISTOGRAM
    else:
        what_was_done = _WHAT_WAS_EQUATED[str(treatment.equate)]
    sentences = [f"Across all stimuli and originals, {what_was_done} (after {citation(SHINE)})."]

    # The set's average histogram already implies its average mean and SD.
    is_average = treatment.mean is None and treatment.sd is None and not target.limiting_image
    if treatment.equates_histograms and is_average:
        return sentences

    mean = "the set's average" if treatment.mean is None else f"that of gray level {treatment.mean:g}"
    if target.limiting_image:
        sd = f"lowered to {100 * target.kept_contrast:.0f} % of the set's average, to limit clipping"
    elif treatment.sd is None:
        sd = "the set's average"
    else:
        sd = f"the equivalent of {treatment.sd:g} gray levels at that mean"
    sentences.append(f"The target mean was {mean}, and the target SD was {sd}.")
    return sentences


def _window_sentences(treatment: Treatment, background_light: float) -> list[str]:
    background = 255 * float(treatment.display.levels_for(background_light))
    sentences = [
        f"Each image was blended, in luminance, into a uniform background of gray level {background:.0f} of 255, by a "
        "circular window as wide as its shorter side.",
        f"The window was flat out to {100 * FLAT_SHARE:.0f} % of its radius, and fell from there along a raised "
        "cosine.",
    ]
    if treatment.equate:
        sentences.append(
            "The equating came before the window, and was chosen so that the finished images, background included, had "
            "the target mean and SD."
        )
    return sentences


def _correction_sentence(monitor: Display) -> str:
    if monitor.is_measured:
        correction = f"corrected for the monitor's luminance as measured at {len(monitor.levels)} gray levels"
    elif monitor.gamma != 1:
        correction = f"corrected for a monitor gamma of {monitor.gamma:g}"
    else:
        correction = "left uncorrected, for a linearized monitor"
    return f"The synthesized values were taken as luminance, and {correction}."


def _srgb_sentence(variants: Sequence[SetVariant]) -> str:
    are_linear = [is_linear(variant.params) for variant in variants]
    if all(are_linear):
        return "The models worked on luminance, which was encoded by that curve only then."
    if any(are_linear):
        return (
            "Where the source had been decoded to linear light, the model worked on luminance, which was encoded by "
            "that curve only then; elsewhere it worked on the encoded gray levels."
        )
    return "The models worked on the encoded gray levels, not on luminance."


def _measured_sentences(images: Collection[Measurement]) -> list[str]:
    light_mean = spanned(round(image.light_mean, 4) for image in images)
    light_sd = spanned(round(image.light_sd, 4) for image in images)
    mean = spanned(round(image.mean, 1) for image in images)
    sd = spanned(round(image.sd, 1) for image in images)
    sentences = [
        f"Over each whole file, on a scale from black (0) to white (1), the mean luminance is {light_mean} and its SD "
        f"is {light_sd}.",
        f"With each pixel's luminance expressed as a gray level of 255, the mean is {mean} and the SD is {sd}.",
    ]

    inner_sds = [round(image.inner_sd, 1) for image in images if image.inner_sd is not None]
    if inner_sds:
        sentences.append(f"Within the flat part of the window, the SD is {spanned(inner_sds)} gray levels.")

    most_clipped = max(image.clipped_percent for image in images)
    if most_clipped:
        sentences.append(f"Up to {most_clipped:.2g} % of an image's pixels have a value at an end of the range.")
    else:
        sentences.append("No pixel is clipped.")
    return sentences


def _remaining_differences(treatment: Treatment, whole_set: Row, *, has_objects: bool) -> list[str]:
    sentences = []
    if has_objects and not treatment.aperture:
        backgrounds = spanned([whole_set["least_background"], whole_set["most_background"]])
        sentences.append(f"The median gray level along an image's border is {backgrounds}.")

    matches_histograms = treatment.equates_histograms and not (treatment.equates_spectra and has_objects)
    if matches_histograms and whole_set["histogram_gap"] > 1:
        sentences.append(
            "The histograms agree only approximately, as flat areas were kept flat and any window changes them: two "
            f"images differ by up to {whole_set['histogram_gap']:g} gray levels in their 1st to 99th percentiles."
        )
    if treatment.equates_spectra:
        sentences.append(
            "Up to the Nyquist frequency, the largest and the smallest amplitude in a ring, among images of one size, "
            f"still differ by a factor of {whole_set['median_ring_ratio']:.2f} in the median ring and of "
            f"{whole_set['widest_ring_ratio']:.2f} at most."
        )
    return sentences
