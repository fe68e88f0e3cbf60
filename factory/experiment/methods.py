"""The methods paragraph of a picked set, written from its rows."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from factory.experiment.selection import Rule, counts_of
from factory.store.database import Row
from factory.synthesis.registry import MODELS
from factory.synthesis.setting import Setting

_PREPARED = {
    "texture": "{}, cropped centrally and resized by antialiased cubic interpolation",
    "object": "separated from their background, {} and placed on a uniform gray of 130 (of 255)",
    "none": "{} and otherwise left unchanged",
}
_MATCHED = {
    "histogram": "each stimulus was then given exactly the histogram of its original",
    "contrast": "each stimulus was then given the mean and SD of its original's gray levels",
    "none": "nothing was matched afterwards",
}
_MATCHED_IN_COLOR = _MATCHED | {
    "histogram": "each stimulus was then given the joint distribution of its original's colors, by matching histograms "
    "along a dozen or more directions in RGB, and exactly the histogram of each channel",
    "contrast": "each stimulus was then given the mean and covariance of its original's colors",
}


def _code(text: object) -> str:
    """Users' text stays text in Markdown."""
    words = " ".join(str(text).split())
    fence = "`" * (1 + max(map(len, re.findall("`+", words)), default=0))
    return f"{fence} {words} {fence}" if "`" in words else f"`{words}`"


def _listed(items: Iterable[str]) -> str:
    *others, last = dict.fromkeys(items)
    return f"{', '.join(others)} and {last}" if others else last


def _counted(count: int, one: str, many: str) -> str:
    return f"{count:,} {one if count == 1 else many}"


def methods_text(rows: Sequence[Row], rule: Rule, bits: int) -> str:
    by_variant = defaultdict(list)
    for row in rows:
        by_variant[row["variant"]].append(row)
    sentences = [_overview(rows), *(_variant(name, some) for name, some in sorted(by_variant.items()))]
    sentences += [
        _selection(rule, rows),
        f"Stimuli and originals were saved alike, as {bits}-bit PNG files, with no gamma correction.",
    ]
    parts = ["# Methods", " ".join(filter(None, sentences)), "## Departures from the published models"]
    papers: set[str] = set()
    for name, revision in sorted({(row["model"], row["revision"]) for row in rows}):
        if name in MODELS and MODELS[name].revision == revision:
            parts.append(f"**{name}.** {' '.join(MODELS[name].departures)}")
            papers.update(MODELS[name].papers)
        else:
            parts.append(f"**{name}.** Revision {revision} is described in the manual of the release named above.")
    return "\n\n".join([*parts, "## References", *sorted(papers)] if papers else parts) + "\n"


def _overview(rows: Sequence[Row]) -> str:
    versions = defaultdict(set)
    for text in {row["versions"] for row in rows}:
        for name, version in json.loads(text).items():
            versions[name].add(version)
    software = [f"{name} {' or '.join(sorted(found))}" for name, found in versions.items()]
    devices = sorted({f"{row['device']} in {row['precision']}" for row in rows})
    return (
        f"We used {_counted(len(rows), 'stimulus', 'stimuli')}, synthesized from "
        f"{_counted(len({row['source'] for row in rows}), 'source image', 'source images')} with {software[0]} "
        f"({', '.join(software[1:])}) on {_listed(devices)}."
    )


def _variant(name: str, rows: Sequence[Row]) -> str:
    first = rows[0]
    params = json.loads(first["params"])
    prepared = _PREPARED[params["prepare"]].format("taken as sRGB" if params.get("color") else "converted to gray")
    matched = (_MATCHED_IN_COLOR if params.get("color") else _MATCHED)[params["match"]]
    shown = {name: value for name, value in params.items() if name not in ("prepare", "match")}
    model = MODELS.get(first["model"], Setting)  # a later release may have made it
    cited = "".join(f"{_citation(paper)}; " for paper in model.papers)
    settings = model.methods_text(shown, (first["weights_sha256"] or "").split("+"), _code)
    stalled = sum(row["stop_reason"] == "stalled" for row in rows)
    return (
        f"For {_code(name)} ({_counted(len(rows), 'stimulus', 'stimuli')}), sources were {prepared}, and the model "
        f"{first['model']} ({cited}revision {first['revision']}) was run from seeded noise with {settings}; "
        f"{matched}."
        + "".join(f" {sentence}" for sentence in model.option_sentences(params))
        + (f" In {stalled} of them the loss stopped falling before the last iteration." if stalled else "")
    )


def _citation(reference: str) -> str:
    authors, _, rest = reference.partition(" (")
    surnames = re.findall(r"([A-Z][\w-]+), [A-Z]\.", authors)
    return f"{' & '.join(surnames) if len(surnames) < 3 else surnames[0] + ' et al.'}, {rest[:4]}"


def _selection(rule: Rule, rows: Sequence[Row]) -> str:
    steps = [f"those for which {_code(rule.where)}"] if rule.where else []
    if rule.best:
        steps.append(
            f"at most {rule.best} for each {_listed(map(_code, rule.per))}, those with the lowest {_code(rule.by)}"
        )
    if rule.balance:
        counts = _listed(f"{count:,} {_code(value)}" for value, count in counts_of(rows, rule.balance).items())
        steps.append(f"equal numbers for each value of {_code(rule.balance)} ({counts})")
    return f"Of the stimuli made, we kept {', and of these '.join(steps)}." if steps else ""
