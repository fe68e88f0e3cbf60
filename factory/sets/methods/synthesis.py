"""The paragraphs on how each model made its stimuli, and on where it departs from its paper."""

from collections import defaultdict
from collections.abc import Sequence

from factory.sets.methods.parameters import parameter_sentences
from factory.sets.methods.variants import SetVariant, each_said_once, names_of
from factory.sets.methods.wording import code, spanned, stimuli
from factory.synthesis.papers import citation


def model_paragraphs(variants: Sequence[SetVariant]) -> list[list[str]]:
    """Returns the sentences of one paragraph for each model."""
    variants_by_model = defaultdict(list)
    for variant in variants:
        variants_by_model[variant.model].append(variant)
    return [_model_paragraph(its_variants) for its_variants in variants_by_model.values()]


def _model_paragraph(variants: Sequence[SetVariant]) -> list[str]:
    first = variants[0]
    n_stimuli = sum(len(variant.rows) for variant in variants)
    sentences = [f"The model {code(first.model)} (revision {first.rows[0]['revision']}) made {stimuli(n_stimuli)}."]
    if first.setting:
        aim = first.setting.aim()
        citations = "; ".join(map(citation, first.setting.papers))
        sentences.append(f"{aim} ({citations})." if citations else f"{aim}.")
    sentences += parameter_sentences(variants)
    sentences += _descent_sentences(variants)
    sentences += each_said_once(variants, _declared_sentences_of)
    return sentences


def _declared_sentences_of(variant: SetVariant) -> list[str]:
    """The sentences that the model's own declaration supplies."""
    if not variant.setting:
        return []
    return variant.setting.method_sentences(variant.provenance)


def _descent_sentences(variants: Sequence[SetVariant]) -> list[str]:
    """Tells how many iterations were run under each limit that was set, and how much of the loss was left."""
    descending = [variant for variant in variants if variant.rows[0]["stop_reason"] != "feedforward"]
    if not descending:
        return []
    variants_by_limit = defaultdict(list)
    for variant in descending:
        variants_by_limit[variant.params["iterations"]].append(variant)

    # Where any variant has a picture to start from, its own sentence says so, and names that picture.
    has_start_picture = any(variant.params.get("start_from") for variant in descending)
    sentences = []
    percents_left = []
    for limit, subset in sorted(variants_by_limit.items()):
        rows = [row for variant in subset for row in variant.rows]
        iterations = [row["iterations"] for row in rows]
        if len(variants_by_limit) == 1:
            subject = "The descent"
        else:
            subject = f"For {names_of(subset, among=variants)}, the descent"
        start = "" if has_start_picture else "started from noise, and "
        sentence = f"{subject} {start}ran for {spanned(iterations)} iterations of L-BFGS"
        if min(iterations) < limit:
            sentence += f"; it ended before its limit of {limit:,} where no step lowered the loss any further"
        sentences.append(f"{sentence}.")
        percents_left += [100 * row["loss_after_matching"] / row["loss_initial"] for row in rows]

    to_two_digits = [float(f"{percent:.2g}") for percent in percents_left]
    start = "start" if has_start_picture else "starting noise"
    sentences.append(f"A finished stimulus had {spanned(to_two_digits)} % of the loss of its {start}.")
    return sentences


def matching_sentences(variants: Sequence[SetVariant]) -> list[str]:
    """Tells whether the synthesis ended by matching the histogram or the contrast."""
    return each_said_once(variants, _matching_sentences_of)


def _matching_sentences_of(variant: SetVariant) -> list[str]:
    if not variant.setting:
        return []
    palette = variant.setting.palette(variant.provenance)
    match variant.setting.match, variant.setting.color:
        case "histogram", False:
            return [f"The synthesis ended by giving each stimulus the histogram of {palette}."]
        case "histogram", True:
            return [
                "The synthesis ended by matching histograms along at least 12 directions in RGB, which gave each "
                f"stimulus about the joint distribution of colors, and each channel's histogram, of {palette}."
            ]
        case "contrast", False:
            return [f"The synthesis ended by giving each stimulus the mean and SD of {palette}."]
        case "contrast", True:
            return [f"The synthesis ended by giving each stimulus the mean and the color covariance of {palette}."]
    return ["The synthesis did not end with any matching of histograms or contrast."]


def departure_paragraphs(variants: Sequence[SetVariant]) -> list[str]:
    """States each departure from a paper once, under the names of the variants that make it."""
    variants_by_departure = defaultdict(list)
    for variant in variants:
        for departure in _departures_of(variant):
            variants_by_departure[departure].append(variant)

    departures_by_heading = defaultdict(list)
    for departure, subset in variants_by_departure.items():
        departures_by_heading[names_of(subset, among=variants)].append(departure)
    return [f"**{heading}.** {' '.join(departures)}" for heading, departures in departures_by_heading.items()]


def _departures_of(variant: SetVariant) -> Sequence[str]:
    if variant.setting and variant.provenance.is_current:
        return variant.setting.departures_made()
    return [f"Revision {variant.rows[0]['revision']} is described in the manual of the release that made it."]
