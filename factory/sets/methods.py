"""The methods paragraph of a picked set, written from its rows."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from factory.sets.images import Treatment
from factory.sets.selection import Rule, cell_name, counts_of
from factory.store.database import Database, Row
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
_EQUATED = {
    "luminance": "the mean and SD of luminance were",
    "histogram": "the histograms of luminance were",
    "spectrum": "the rotational average of the Fourier amplitudes and, in turns with it and last, the histograms were",
}
_LONG = (
    "Long, B., Yu, C.-P., & Konkle, T. (2018). Mid-level visual features underlie the high-level categorical "
    "organization of the ventral stream. Proceedings of the National Academy of Sciences, 115(38), E9015-E9024."
)
_SHINE = (
    "Willenbockel, V., Sadr, J., Fiset, D., Horne, G. O., Gosselin, F., & Tanaka, J. W. (2010). Controlling low-level "
    "image properties: The SHINE toolbox. Behavior Research Methods, 42(3), 671-684."
)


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


class Naming(NamedTuple):
    observers: int
    is_exact: bool  # the answers that an earlier release imported do not say whose they are
    answers: int
    typed: int


def naming_task(database: Database) -> Naming | None:
    """What is known of the answers to the table `picked`."""
    database.execute("CREATE TABLE shown AS SELECT id, image_sha256 FROM stimuli SEMI JOIN picked USING (id)")
    (found,) = database.execute("""
        SELECT count(DISTINCT observer), count(observer) = count(*), count(*), count(*) FILTER (was_typed)
        FROM responses_log SEMI JOIN shown USING (id, image_sha256)""").fetchall()
    return Naming(*found) if found[2] else None


def methods_text(rows: Sequence[Row], rule: Rule, how: Treatment, proof: Sequence[Row], naming: Naming | None) -> str:
    by_variant = defaultdict(list)
    for row in rows:
        by_variant[row["variant"]].append(row)
    sentences = [_overview(rows), *(_variant(name, some) for name, some in sorted(by_variant.items()))]
    sentences += [
        _naming(naming, rows) if naming else "",
        _selection(rule, rows),
        _equating(how.equate, proof[0], rows) if how.equate else "",
        f"Stimuli and originals were saved alike, as {how.bits}-bit PNG files, {how.display.describe()}.",
    ]
    parts = ["# Methods", " ".join(filter(None, sentences)), "## Departures from the published models"]
    papers = {paper for paper, is_cited in ((_LONG, naming), (_SHINE, how.equate)) if is_cited}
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
    if rule.marks:
        kept = any(mark.keep for mark in rule.marks)
        steps.append("those chosen by eye" if kept else f"all but {len(rule.marks):,} that were rejected by eye")
    if rule.best:
        steps.append(
            f"at most {rule.best} for each {_listed(map(_code, rule.per))}, those with the lowest {_code(rule.by)}"
        )
    if rule.balance:
        counts = _listed(f"{n:,} {_code(cell_name(cell))}" for cell, n in counts_of(rows, rule.balance).items())
        steps.append(f"equal numbers for each value of {' by '.join(map(_code, rule.balance))} ({counts})")
    return f"Of the stimuli made, we kept {', and of these '.join(steps)}." if steps else ""


def _naming(naming: Naming, rows: Sequence[Row]) -> str:
    tested = [row for row in rows if row["n_responses"]]
    recognized = sum(row["recognized_fraction"] * row["n_responses"] for row in tested) / naming.answers
    observers = _counted(naming.observers, "observer", "observers") if naming.is_exact else "observers"
    answers = _counted(naming.answers, "answer", "answers")
    scoring = (
        " Typed answers were compared with each object's accepted names, regardless of case, plurals and small typos; "
        "a doubtful one counted only once a person had settled it."
    )
    return (
        f"In a naming task (after {_citation(_LONG)}), {observers} gave {answers} "
        f"to {len(tested):,} of the stimuli that we kept, and named the object in {100 * recognized:.1f} % of them."
    ) + scoring * bool(naming.typed)


def _equating(kind: str, overall: Row, rows: Sequence[Row]) -> str:
    has_objects = any(json.loads(row["params"])["prepare"] == "object" for row in rows)
    return (
        f"Across stimuli and originals, {_EQUATED[kind]} then equated (after {_citation(_SHINE)})"
        + " within the objects, leaving their background as it was" * has_objects
        + "; of 255, the means are {least_mean:g} to {most_mean:g}, and the SDs {least_sd:g} to {most_sd:g}.".format(
            **overall
        )
    )
