"""The paragraphs on design and procedure for a paper, written from the trials themselves."""

from collections.abc import Iterable

from factory.sets.methods.wording import listed, stimuli
from factory.trials.design import Design
from factory.trials.experiment import Experiment
from factory.trials.ordering import block_orders
from factory.trials.procedure import AFTER_BREAK_MS, TRIALS_BETWEEN_BREAKS, Procedure
from factory.wording import counted


def methods_text(experiment: Experiment) -> str:
    """Returns Markdown. Without a runner the procedure is up to the user, and the text says nothing of it."""
    task = experiment.task
    sentences = task.task_sentences(experiment) + _list_sentences(experiment) + experiment.design_sentences
    parts = ["# Methods", "## Design", " ".join(sentences)]

    procedure = experiment.procedure
    if procedure:
        sentences = _display_sentences(experiment, procedure)
        sentences += task.timing_sentences(procedure)
        sentences += _break_sentences(experiment, procedure)
        sentences += task.practice_sentences(procedure)
        parts += ["## Procedure", " ".join(sentences)]

    parts += task.closing_sections(experiment)
    return "\n\n".join(parts) + "\n"


def listed_numbers(numbers: Iterable[int], conjunction: str) -> str:
    return listed((f"{number:,}" for number in numbers), conjunction)


def balance_sentences(design: Design, *, factors_were: str, n_conditions: int) -> list[str]:
    """Says how a design's lists are balanced and ordered.

    `factors_were` begins a sentence, as in "The right answer was". Those factors have `n_conditions` combinations.
    """
    trials_per_cell = design.observers * design.repeats
    how_well = "exactly" if trials_per_cell % n_conditions == 0 else "to within one trial"
    sentences = [
        f"A block had {counted(design.repeats, 'trial')} for each of {counted(len(design.cells), 'combination')} of "
        "source and model, with the seeds taking turns.",
        f"{factors_were} balanced for each combination, to within one trial in a block and {how_well} over all the "
        "lists.",
    ]

    if design.spacing:
        others = counted(design.spacing, "other trial")
        sentences.append(f"A block's order was random, with at least {others} between two of one source.")
    else:
        sentences.append("A block's order was random.")

    n_blocks = len(design.durations)
    if n_blocks > 1:
        sentence = f"Each of the {n_blocks} durations had a block, and their order was counterbalanced over the lists"
        if design.observers % len(block_orders(n_blocks)) != 0:
            sentence += " as far as their number allowed"
        sentences.append(f"{sentence}.")
    return sentences


def _list_sentences(experiment: Experiment) -> list[str]:
    rows = experiment.rows
    last_row = rows[-1]
    lists = counted(last_row["list"], "list")
    trials = counted(last_row["trial"], "trial")
    sources = counted(len({row["source"] for row in rows}), "source image")

    # A trial that shows a second stimulus has its id under `other_id`.
    shown_ids = {row["id"] for row in rows} | {row["other_id"] for row in rows if row.get("other_id")}
    n_in_set = len(experiment.stimulus_set.rows)
    shown = stimuli(len(shown_ids))
    if len(shown_ids) < n_in_set:
        shown = f"{len(shown_ids):,} of the set's {n_in_set:,} stimuli"
    return [
        f"We drew {lists} of {trials}, and each observer did one.",
        f"In all, these trials showed {shown}, made from {sources}.",
    ]


def _display_sentences(experiment: Experiment, procedure: Procedure) -> list[str]:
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

    pictures = experiment.task.picture_noun
    if procedure.degrees:
        sentences.append(f"{pictures} were resampled to a width of {procedure.degrees:g} degrees.")
    else:
        sentences.append(
            f"{pictures} were drawn with one image pixel on one screen pixel, and their size in degrees was recorded."
        )
    return sentences


def _break_sentences(experiment: Experiment, procedure: Procedure) -> list[str]:
    block_length = experiment.rows[-1]["trial"] / len(procedure.duration_ms)
    if block_length <= TRIALS_BETWEEN_BREAKS:
        return []
    if not experiment.task.is_scored:
        return [f"A break was offered after every {TRIALS_BETWEEN_BREAKS} trials."]
    return [
        f"After every {TRIALS_BETWEEN_BREAKS} trials of a block, a break showed the proportion correct so far, and "
        f"was followed by {AFTER_BREAK_MS:,} ms of fixation."
    ]
