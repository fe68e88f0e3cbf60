"""What each column of a set's table means, for those who get the set without the manual."""

from collections.abc import Iterable

from factory.sets.treatment import Treatment
from factory.store.sql.database import Row

# A name that ends in an underscore stands for all columns that begin with it.
_MEANINGS = {
    "image": "The stimulus, as a path from this folder",
    "original": "The source as it was prepared for the model, and then treated like the stimulus",
    "id": "A hash of source, source_sha256, model, revision, params, weights_sha256 and seed",
    "source": "The source picture, as the study named it",
    "source_file": "Its copy in this folder",
    "source_sha256": "The SHA-256 of the source's file",
    "variant": "The name of the model with its settings",
    "model": "The model; methods.md describes it",
    "revision": "Counts the changes to what the model produces",
    "params": "The model's settings, as JSON",
    "seed": "Of the noise from which the stimulus was made",
    "weights_sha256": "The SHA-256 of each file that the model used, joined by +",
    "image_sha256": "The SHA-256 of the 16-bit master, before any equating, correction or rounding",
    "cutout_doubt": "Why the object may have been cut out wrongly",
    "generation": "How often the stimulus was made again after it had been taken out",
    "loss_initial": "The model's loss at the start, in the model's own units",
    "loss_before_matching": "The loss where the free descent ended, before any histogram was imposed",
    "loss_after_matching": "The loss of the master",
    "iterations": "Accepted steps of the descent",
    "evaluations": "Losses computed",
    "stop_reason": "iterations, stalled (no step lowered the loss) or feedforward",
    "clipped_fraction": "The share of the master's pixels that the synthesis held at a bound",
    "mean_luminance": "The mean of the master's gray levels, from 0 to 1",
    "rms_contrast": "The SD of those gray levels",
    "ms_ssim": "Multi-scale structural similarity between the master and its original, up to 1",
    "xcorr_": "How well the master's crops of this size correlate with their best place in the original",
    "self_xcorr_": "The same for the original's central crop, elsewhere in the original",
    "response_correlation": "Pearson's r between a lab's own model's responses to the master and to its original",
    "synthesis_seconds": "This stimulus's share of its batch's time",
    "total_seconds": "The same, with preparing, scoring and storing",
    "batch_size": "How many stimuli were made at once",
    "device": "The processor that made it",
    "precision": "Of its arithmetic",
    "host": "The machine's name",
    "versions": "Of the software, as JSON",
    "module_fingerprint": "How a lab's own model responded to fixed noise",
    "finished_at": "When it was made, in UTC",
    "classifier": "The network that pre-screened it",
    "classifier_rank": "Where the original's top class stands for the master; 1 is the top",
    "classifier_probability": "That class's probability",
    "likeness": "The cosine between DINOv2's embeddings of the master and its original",
    "recognized_fraction": "The share of people's answers that named the object",
    "n_responses": "The number of those answers",
    "n_unsettled": "The number of typed answers that are doubtful; while there are any, the share is empty",
    "label_": "A label that the study gave the source",
}

# After --equate, --aperture or --size, these columns describe the set's file, and not the master.
_MEANINGS_FOR_CHANGED_PICTURES = {
    "mean_luminance": "The mean of the light that this set's file gives, from 0 (black) to 1 (white)",
    "rms_contrast": "The SD of that light",
}


def column_meanings(columns: Iterable[str], treatment: Treatment) -> list[Row]:
    """The rows of columns.csv."""
    meanings = dict(_MEANINGS)
    if treatment.changes_pictures:
        meanings |= _MEANINGS_FOR_CHANGED_PICTURES
    return [{"column": column, "meaning": _meaning(column, meanings)} for column in columns]


def _meaning(column: str, meanings: dict[str, str]) -> str:
    if column in meanings:
        return meanings[column]
    prefix = "label_" if column.startswith("label_") else column.rstrip("0123456789")
    return meanings.get(prefix, "From a later release of stimulus-factory")
