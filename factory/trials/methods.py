"""The paragraphs on design and procedure for a paper, written from the trials themselves."""

from collections.abc import Iterable

from factory.synthesis.papers import WALLIS
from factory.trials.drawing import Design
from factory.trials.experiment import Experiment
from factory.trials.ordering import block_orders
from factory.trials.patches import EDGE_PX
from factory.trials.procedure import (
    ABX_BLANKS_MS,
    AFTER_BREAK_MS,
    FIRST_PRACTICE_MS,
    PAUSE_MS,
    TRIALS_BETWEEN_BREAKS,
    Procedure,
)


def methods_text(experiment: Experiment) -> str:
    procedure = experiment.procedure
    parts = ["# Methods", "## Design", " ".join([*_task(experiment), *_lists(experiment)])]
    if procedure:
        parts += [
            "## Procedure",
            " ".join([*_display(experiment, procedure), *_timing(procedure), *_rests(experiment, procedure)]),
        ]
    if experiment.task == "oddity":
        if procedure:
            parts += ["## Departures from Wallis et al. (2017)", " ".join(_departures(experiment, procedure))]
        parts += ["## References", WALLIS]
    return "\n\n".join(parts) + "\n"


def _listed(numbers: Iterable[int], conjunction: str = "or") -> str:
    *others, last = (f"{number:,}" for number in numbers)
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def _counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def _task(experiment: Experiment) -> list[str]:
    rows = experiment.rows
    if experiment.task == "naming":
        return ["Observers saw one stimulus at a time, and were asked to name the object from which it was made."]
    if experiment.task == "abx":
        pair = "a stimulus and its original, in either order"
        if rows[0]["against"] == "synthesis":
            pair = "two stimuli made from one source by one model, from different seeds"
        return [
            "In an ABX task, observers saw three whole pictures in turn, and reported whether the third repeated the "
            "first or the second.",
            f"The first two were {pair}.",
        ]
    sides = sorted({row["patch_px"] for row in rows})
    return [
        "In a three-alternative oddity task (Wallis et al., 2017), observers reported which of three patches differed "
        "from the other two.",
        "Two were adjacent, non-overlapping crops of a stimulus and one was a crop of its original, or the reverse.",
        f"The patches were {_listed(sides)} px wide, and faded into a gray of {experiment.background} (of 255) over a "
        f"circular cosine edge of {EDGE_PX} px.",
    ]


def _lists(experiment: Experiment) -> list[str]:
    rows = experiment.rows
    shown = {row["id"] for row in rows} | {row["other_id"] for row in rows if row.get("other_id")}
    count = rows[-1]["list"]
    stimuli = _counted(len(shown), "stimulus", "stimuli")
    if len(shown) < experiment.stimuli_in_set:
        stimuli = f"{len(shown):,} of the set's {experiment.stimuli_in_set:,} stimuli"
    sentences = [
        f"We drew {_counted(count, 'list')} of {_counted(rows[-1]['trial'], 'trial')}, and each observer did one.",
        f"In all, these trials showed {stimuli}, made from "
        f"{_counted(len({row['source'] for row in rows}), 'source image')}.",
    ]
    if experiment.design:
        return sentences + _balance(experiment.task, experiment.design)
    return [*sentences, "A list showed each object once, in random order."]


def _balance(task: str, design: Design) -> list[str]:
    factors = "The kind of oddball and its position were"
    levels = 6
    if task == "abx":
        factors = "The right answer was"
        levels = 2
    across = "exactly" if design.observers * design.repeats % levels == 0 else "to within one trial"
    sentences = [
        f"A block had {_counted(design.repeats, 'trial')} for each of {_counted(len(design.cells), 'combination')} of "
        "source and model, with the seeds taking turns.",
        f"{factors} balanced for each combination, to within one trial in a block and {across} over all the lists.",
    ]
    if design.spacing:
        sentences.append(
            f"A block's order was random, with at least {_counted(design.spacing, 'other trial')} between two of one "
            "source."
        )
    else:
        sentences.append("A block's order was random.")
    if len(design.durations) > 1:
        is_exact = design.observers % len(block_orders(len(design.durations))) == 0
        sentences.append(
            f"Each of the {len(design.durations)} durations had a block, and their order was counterbalanced over the "
            f"lists{'' if is_exact else ' as far as their number allowed'}."
        )
    return sentences


def _display(experiment: Experiment, procedure: Procedure) -> list[str]:
    program = "in a web browser, with jsPsych" if procedure.runner == "jspsych" else "in PsychoPy"
    sentences = [
        f"The experiment ran {program}, on a full screen with 8 bits a channel and a background of gray level "
        f"{experiment.background}.",
        f"Observers were asked to sit {procedure.distance_cm:g} cm from the screen.",
    ]
    if procedure.screen_cm:
        sentences.append(f"The screen was {procedure.screen_cm:g} cm wide.")
    elif procedure.runner == "jspsych":
        sentences.append("They measured the size of its pixels by matching a bank card.")
    what = "Patches" if procedure.task == "oddity" else "Pictures"
    if procedure.degrees:
        sentences.append(f"{what} were resampled to a width of {procedure.degrees:g} degrees.")
    else:
        sentences.append(
            f"{what} were drawn with one image pixel on one screen pixel, and their size in degrees was recorded."
        )
    return sentences


def _timing(procedure: Procedure) -> list[str]:
    durations = f"{_listed(procedure.duration_ms)} ms"
    if procedure.task == "naming":
        return ["A picture stayed until the observer had typed a name or a guess, or a question mark for no idea."]
    if procedure.task == "oddity":
        sentences = [
            f"The patches appeared together for {durations}, in a downward-pointing triangle around a fixation spot, "
            f"with their nearest edges {procedure.gap_degrees:g} degrees from it.",
            f"Observers could answer until {procedure.response_ms:,} ms after that, and their last key counted.",
        ]
    else:
        sentences = [
            f"Each picture appeared for {durations}, with blanks of {_listed(ABX_BLANKS_MS, 'and')} ms between them.",
            "A spot marked the fixation point throughout, and there was no time limit for the answer.",
        ]
    return [*sentences, f"Trials were {PAUSE_MS} ms apart, and had no feedback."]


def _rests(experiment: Experiment, procedure: Procedure) -> list[str]:
    """The breaks, if a block is long enough to have one, and the practice."""
    has_breaks = experiment.rows[-1]["trial"] / len(procedure.duration_ms) > TRIALS_BETWEEN_BREAKS
    if procedure.task == "naming":
        return [f"A break was offered after every {TRIALS_BETWEEN_BREAKS} trials."] if has_breaks else []
    sentences = []
    if has_breaks:
        sentences.append(
            f"After every {TRIALS_BETWEEN_BREAKS} trials of a block, a break showed the proportion correct so far, and "
            f"was followed by {AFTER_BREAK_MS:,} ms of fixation."
        )
    practice = _counted(procedure.practice, "trial")
    if not procedure.practice:
        sentences.append("There was no practice.")
    elif procedure.task == "oddity":
        sentences.append(
            f"Observers first practiced for {practice} at {FIRST_PRACTICE_MS:,} ms, and then for {practice} before "
            "each block, at its duration."
        )
    else:
        sentences.append(f"Before each block, observers practiced for {practice} at its duration.")
    return sentences


def _departures(experiment: Experiment, procedure: Procedure) -> list[str]:
    sentences = [
        "Their crops, oddballs and seeds were drawn during each session; ours were drawn beforehand, and balanced.",
        "After a trial with no answer, we told the observer so and waited for a key.",
        "A trial that was interrupted was shown again.",
        "Their linearized monitor had a high bit depth, and a chinrest held the distance; the program ensured neither.",
    ]
    if procedure.degrees:
        sentences.append("Their patches were not resampled.")
    else:
        sentences.append("Their patches subtended 3.1 degrees; the size of ours depended on the screen.")
    if procedure.practice:
        sentences.append("Our practice showed a reminder of the keys, and ended with the proportion correct.")

    theirs = []
    if {row["patch_px"] for row in experiment.rows} != {128}:
        theirs.append("patches of 128 px")
    if procedure.gap_degrees != 3:
        theirs.append("a gap of 3 degrees")
    if set(procedure.duration_ms) != {200, 2000}:
        theirs.append("one block at 200 ms and one at 2,000 ms")
    if procedure.response_ms != 1200:
        theirs.append("1,200 ms to answer")
    if procedure.practice != 30:
        theirs.append("30 trials in each practice")
    if theirs:
        sentences.append(f"They had {'; '.join(theirs)}.")
    return sentences
