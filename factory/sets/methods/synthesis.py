"""How each model made its stimuli, and where it departs from its paper."""

from collections import defaultdict
from collections.abc import Sequence

from factory.sets.methods.variants import SetVariant, names_of, said_once
from factory.sets.methods.wording import code, listed, spanned, stimuli
from factory.synthesis.papers import citation
from factory.synthesis.settings.parameters import Size

_PHRASES = {
    "scales": "{} scales",
    "orientations": "{} orientations",
    "neighborhood": "autocorrelations over a neighborhood {} px wide",
    "pooling": "{} pooling",
    "beta": "a weight of {} on the spectrum term",
    "layers": "the layers {}",
    "grid": "a grid of {} cells a side",
    "naturalness": "a naturalness of {}",
    "mix": "a share of {} for the second picture",
    "omit": "{} left out of the statistics",
    "scale": "a scaling of {} (a window's radial width over its eccentricity)",
    "aspect": "a ratio of {} between a window's radial and tangential width",
    "fixation_x": "fixation at {} frame widths from the left edge",
    "fixation_y": "fixation at {} frame heights from the top edge",
    "pixels_per_degree": "{} px to a degree",
    "fovea_degrees": "a fovea with a radius of {}°",
    "alpha": "a share (alpha) of {} for the noise's features",
    "distortion": "a distortion of {}",
    "steps": "{} steps of the warp",
}
# Whole sentences tell of these.
_TOLD_ELSEWHERE = {
    *("size", "prepare", "color", "linear", "source_mean", "source_sd", "object_size", "object_mean", "object_sd"),
    *("iterations", "match", "recipe", "network", "weights", "decoder", "mix_with", "output_size", "tile", "side"),
}


def model_paragraphs(variants: Sequence[SetVariant]) -> list[list[str]]:
    by_model = defaultdict(list)
    for variant in variants:
        by_model[variant.model].append(variant)
    return [_paragraph(its_variants) for its_variants in by_model.values()]


def _paragraph(variants: Sequence[SetVariant]) -> list[str]:
    first = variants[0]
    rows = [row for variant in variants for row in variant.rows]
    opening = f"The model {code(first.model)} (revision {rows[0]['revision']}) made {stimuli(len(rows))}"
    if first.setting:
        cited = "; ".join(map(citation, first.setting.papers))
        opening += f". {first.setting.aim()}" + (f" ({cited})" if cited else "")
    sentences = [f"{opening}.", *_settings(variants), *_iterations(variants)]
    return sentences + said_once(variants, _own_sentences)


def _own_sentences(variant: SetVariant) -> list[str]:
    return variant.setting.method_sentences(variant.provenance) if variant.setting else []


def _phrased_values(variant: SetVariant) -> dict[str, str]:
    """The parameters that a phrase is to tell of, with their values as text."""
    values = variant.params
    if variant.setting:
        values = variant.setting.phrased_values()
        values = {name: value for name, value in values.items() if name not in _TOLD_ELSEWHERE and value is not None}
    return {name: _as_text(value, is_ours=name in _PHRASES) for name, value in values.items()}


def _as_text(value: object, is_ours: bool) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"
    if isinstance(value, int | Size):
        return str(value)
    return str(value).replace("+", " + ") if is_ours else code(value)


def _phrase(name: str, value: str) -> str:
    return _PHRASES[name].format(value) if name in _PHRASES else f"{code(name)} set to {value}"


def _settings(variants: Sequence[SetVariant]) -> list[str]:
    """What all variants share, and then what tells them apart."""
    values = {variant: _phrased_values(variant) for variant in variants}
    shared = {
        name: value
        for name, value in values[variants[0]].items()
        if all(own.get(name) == value for own in values.values())
    }
    sentences = [f"It used {_phrases(shared)}."] if shared else []
    differing = {
        variant: {name: value for name, value in own.items() if name not in shared} for variant, own in values.items()
    }
    if not any(differing.values()):
        return sentences

    by_family: dict[str, dict[SetVariant, dict[str, str]]] = defaultdict(dict)
    for variant, own in differing.items():
        by_family[variant.family][variant] = own
    if len(by_family) == 1 and (levels := _one_sweep(differing)):
        return [*sentences, f"Its {len(variants)} variants had {levels}."]
    parts = []
    for family, members in by_family.items():
        if len(members) > 1 and (levels := _one_sweep(members)):
            parts.append(f"the {len(members)} named {code(family)} had {levels}")
        else:
            parts += [f"{one.label} had {_phrases(own)}" for one, own in members.items() if own]
    return [*sentences, f"Of its {len(variants)} variants, {'; '.join(parts)}."]


def _one_sweep(values: dict[SetVariant, dict[str, str]]) -> str:
    """The phrase for variants that differ in one and the same parameter, with its levels. Empty for others."""
    names = {name for own in values.values() for name in own}
    if len(names) != 1 or not all(values.values()):
        return ""
    (swept,) = names
    in_order = sorted(values, key=lambda variant: _place(values[variant][swept]))
    return _phrase(swept, listed((values[variant][swept] for variant in in_order), "or"))


def _place(value: str) -> tuple[float, str]:
    try:
        return float(value.replace(",", "")), ""
    except ValueError:
        return 0, value


def _phrases(values: dict[str, str]) -> str:
    return listed(_phrase(name, value) for name, value in values.items())


def _iterations(variants: Sequence[SetVariant]) -> list[str]:
    """Those that were run, for each limit that was set."""
    by_limit = defaultdict(list)
    for variant in variants:
        if variant.rows[0]["stop_reason"] != "feedforward":
            by_limit[variant.params["iterations"]].append(variant)
    sentences = []
    for limit, some in sorted(by_limit.items()):
        run = [row["iterations"] for variant in some for row in variant.rows]
        subject = "The descent" if len(by_limit) == 1 else f"For {names_of(some, variants)}, the descent"
        sentence = f"{subject} started from noise, and ran for {spanned(run)} iterations of L-BFGS"
        if min(run) < limit:
            sentence += f"; it ended before its limit of {limit:,} where no step lowered the loss any further"
        sentences.append(f"{sentence}.")
    descended = [row for some in by_limit.values() for variant in some for row in variant.rows]
    if descended:
        percents = (float(f"{100 * row['loss_after_matching'] / row['loss_initial']:.2g}") for row in descended)
        sentences.append(f"A finished stimulus had {spanned(percents)} % of the loss of its starting noise.")
    return sentences


def matching_sentences(variants: Sequence[SetVariant]) -> list[str]:
    return said_once(variants, _matching)


def _matching(variant: SetVariant) -> list[str]:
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
    """Each departure once, under the names of the variants that make it."""
    makers = defaultdict(list)
    for variant in variants:
        if variant.setting and variant.provenance.is_current:
            departures = variant.setting.departures_made()
        else:
            revision = variant.rows[0]["revision"]
            departures = [f"Revision {revision} is described in the manual of the release that made it."]
        for departure in departures:
            makers[departure].append(variant)
    by_names = defaultdict(list)
    for departure, some in makers.items():
        by_names[names_of(some, variants)].append(departure)
    return [f"**{names}.** {' '.join(departures)}" for names, departures in by_names.items()]
