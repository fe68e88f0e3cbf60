"""The sentences on a model's parameters: what its variants share, and what tells them apart."""

from collections import defaultdict
from collections.abc import Sequence

from factory.sets.methods.variants import SetVariant
from factory.sets.methods.wording import code, listed
from factory.synthesis.settings.parameters import Size

Values = dict[str, str]  # a variant's values as text, by the names of their parameters

# A parameter that has no phrase here is told as "`name` set to 3".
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
# These parameters get no phrase, as other parts of the text describe them in whole sentences.
_TOLD_ELSEWHERE = {
    *("size", "prepare", "color", "linear", "source_mean", "source_sd", "object_size", "object_mean", "object_sd"),
    *("iterations", "match", "recipe", "network", "weights", "decoder", "mix_with", "output_size", "tile", "side"),
    "start_from",
}


def parameter_sentences(variants: Sequence[SetVariant]) -> list[str]:
    """`variants` are those of one model."""
    values = {variant: _values_as_text(variant) for variant in variants}
    shared = {}
    for name, value in values[variants[0]].items():
        if all(other.get(name) == value for other in values.values()):
            shared[name] = value
    differing = {}
    for variant in variants:
        differing[variant] = {name: value for name, value in values[variant].items() if name not in shared}

    sentences = []
    if shared:
        sentences.append(f"It used {_phrases(shared)}.")
    if any(differing.values()):
        sentences.append(_differences_sentence(differing))
    return sentences


def _differences_sentence(differing: dict[SetVariant, Values]) -> str:
    sweeps = defaultdict(list)
    for variant in differing:
        sweeps[variant.sweep_name].append(variant)

    parts = []
    for sweep_name, members in sweeps.items():
        levels = _swept_levels([differing[variant] for variant in members])
        if levels and len(sweeps) == 1:
            return f"Its {len(differing)} variants had {levels}."
        if levels and len(members) > 1:
            parts.append(f"the {len(members)} named {code(sweep_name)} had {levels}")
            continue
        for variant in members:
            if differing[variant]:
                parts.append(f"{variant.name_in_text} had {_phrases(differing[variant])}")
    return f"Of its {len(differing)} variants, {'; '.join(parts)}."


def _swept_levels(members: Sequence[Values]) -> str | None:
    """Gives a phrase such as "a naturalness of 0, 0.5 or 1". Returns None unless all differ in just one parameter."""
    names: set[str] = set().union(*members)
    if len(names) != 1 or not all(members):
        return None
    (name,) = names
    levels = sorted((values[name] for values in members), key=_numeric_order)
    return _phrase(name, listed(levels, "or"))


def _numeric_order(value: str) -> tuple[float, str]:
    """A key that sorts numbers by their size, and any other values alphabetically."""
    try:
        return float(value.replace(",", "")), ""
    except ValueError:
        return 0, value


def _values_as_text(variant: SetVariant) -> Values:
    if not variant.setting:
        return {name: _as_text(name, value) for name, value in variant.params.items()}
    values = {}
    for name, value in variant.setting.methods_values().items():
        if name not in _TOLD_ELSEWHERE and value is not None:
            values[name] = _as_text(name, value)
    return values


def _as_text(name: str, value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"
    if isinstance(value, int | Size):
        return str(value)
    if name in _PHRASES:
        return str(value).replace("+", " + ")
    return code(value)  # it may be any text of the user's


def _phrase(name: str, value: str) -> str:
    if name in _PHRASES:
        return _PHRASES[name].format(value)
    return f"{code(name)} set to {value}"


def _phrases(values: Values) -> str:
    return listed(_phrase(name, value) for name, value in values.items())
