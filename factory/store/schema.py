"""The format of an output: its logs and their columns.

A log is a folder of Parquet files that never change. Its content is their union, in which one row wins for each key.
A column that a file lacks is null, and one that this release does not know is kept.
"""

import hashlib
import json
import re
from dataclasses import dataclass, field

FORMAT = 2
MARKER = "stimulus-factory.json"  # in every folder that the factory writes, so that scans leave it out
CATALOG = "catalog.parquet"
SPARE = "spare/"  # second copies of what nothing else could rebuild, each under its own key
DAMAGED = "damaged/"  # where a repair keeps the files that it replaces


@dataclass(frozen=True, eq=False)
class Log:
    folder: str
    columns: dict[str, str]  # name: DuckDB type
    key: str
    winner: str  # an ordering that puts the winning row first
    has_spare: bool = True
    in_format_1: dict[str, str] = field(default_factory=dict)  # SQL for the key columns that it lacks

    @property
    def view(self) -> str:
        return self.folder.rpartition("/")[2] + "_log"


def _typed(kind: str, names: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), kind)


# With the seed, these define a stimulus.
SOURCE = _typed("VARCHAR", "source source_sha256")
RECIPE = {"model": "VARCHAR", "revision": "INTEGER", "params": "VARCHAR", "weights_sha256": "VARCHAR"}
_IDENTITY = {"id": "VARCHAR", **SOURCE, "variant": "VARCHAR", "seed": "BIGINT", **RECIPE}
_IMAGE = _typed("VARCHAR", "id image_sha256")
_RECORDED = {"recorded_at": "TIMESTAMPTZ"}

JOURNAL = Log(
    "journal",
    {
        **_IDENTITY,
        **_typed("VARCHAR", "image image_sha256 original cutout_doubt"),
        "generation": "INTEGER",
        **_typed("DOUBLE", "loss_initial loss_before_matching loss_after_matching"),
        **_typed("INTEGER", "iterations evaluations"),
        "stop_reason": "VARCHAR",
        "loss_curve": "FLOAT[]",
        "loss_curve_iterations": "INTEGER[]",
        **_typed("DOUBLE", "clipped_fraction mean_luminance rms_contrast ms_ssim xcorr_32 xcorr_64 xcorr_128"),
        **_typed("DOUBLE", "self_xcorr_32 self_xcorr_64 self_xcorr_128 response_correlation"),
        **_typed("DOUBLE", "synthesis_seconds total_seconds"),
        "batch_size": "INTEGER",
        **_typed("VARCHAR", "device precision host versions module_fingerprint"),
        "finished_at": "TIMESTAMPTZ",
    },
    "id",
    "generation DESC, finished_at, image_sha256",
    has_spare=False,  # the catalog is its second copy
)
# `manifest` is a file's name. Once that no longer asks for the stimulus, a row without an `error` closes the failure.
FAILURES = Log(
    "failures",
    {**_IDENTITY, **_typed("VARCHAR", "error manifest"), "attempts": "INTEGER", "failed_at": "TIMESTAMPTZ"},
    "id",
    "failed_at DESC",
)
# An edit counts up from the one it replaces, as clocks cannot be trusted. Each set of `headings` has a row of its own,
# so that two tables never displace each other. `labels` is a JSON merge patch: a null takes a label away.
# `tables` is such a patch too, with the name of the table that each label came from. Release 0.2.0 did not write it.
LABELS = Log(
    "notes/labels",
    SOURCE | _typed("VARCHAR", "headings labels tables") | {"edit": "INTEGER"},
    "source, source_sha256, headings",
    "edit DESC, labels",
    in_format_1={"headings": "''"},
)
VARIANTS = Log(
    "notes/variants",
    _typed("VARCHAR", "model params variant") | _typed("INTEGER", "revision edit"),
    "model, revision, params",
    "edit DESC, variant",
    in_format_1={"revision": "1"},
)
REMOVED = "removed"  # the reason of a retraction that a user asked for, which no repair undoes
RETRACTIONS = Log(
    "notes/retractions",
    {**_IMAGE, "generation": "INTEGER", "reason": "VARCHAR", "keeps_image": "BOOLEAN", **_RECORDED},
    "id",
    "generation DESC",
)
# The catalog is a third copy of the other notes, but cannot show what was removed from it. This log does.
REMOVALS = Log("removed", RETRACTIONS.columns, RETRACTIONS.key, RETRACTIONS.winner, has_spare=False)
# These two follow an image's bytes, however often it is made again, and under whichever id.
SCREEN_SCORES = {
    "classifier": "VARCHAR",
    "classifier_rank": "INTEGER",
    **_typed("DOUBLE", "classifier_probability likeness"),
}
CLASSIFIED = Log("notes/classified", _IMAGE | SCREEN_SCORES | _RECORDED, "id, image_sha256", "recorded_at DESC")
ANSWER_COUNTS = "n_responses", "n_unsettled"  # the catalog's columns beside `recognized_fraction`
RESPONSES = Log(
    "notes/responses",
    {
        **_IMAGE,
        "response": "VARCHAR",
        "recognized": "BOOLEAN",  # null while it is a doubt that nobody has settled
        "was_typed": "BOOLEAN",
        "observer": "VARCHAR",  # a hash, by which they are counted
        # What tells a second session from a copy of the first. `timing` is digits; the other texts are hashes.
        **_typed("VARCHAR", "sitting file session date timing wording"),
        **_typed("INTEGER", "line trial"),
        **_RECORDED,
    },
    "id, image_sha256, response",
    "recorded_at DESC",
)
# What was learned of each input file, so that resuming reads none again. Losing it costs only time.
INPUTS = Log(
    "inputs",
    _typed("VARCHAR", "name stamp sha256") | _typed("INTEGER", "height width") | _typed("VARCHAR", "checks doubt"),
    "name, stamp",
    "length(checks) DESC",
    has_spare=False,
)
NOTES = LABELS, VARIANTS, RETRACTIONS, CLASSIFIED, RESPONSES
LOGS = JOURNAL, FAILURES, INPUTS, REMOVALS, *NOTES


def stimulus_id(row: dict[str, object]) -> str:
    defining = [row[name] for name in (*SOURCE, *RECIPE, "seed")]
    return hashlib.sha256(json.dumps(defining).encode()).hexdigest()[:32]


def image_key(stimulus: str, image_sha256: str) -> str:
    """Two attempts with different bytes never overwrite each other, so a row always matches its image."""
    return f"images/{stimulus[:2]}/{stimulus}-{image_sha256[:12]}.png"


IMAGE_KEY_SQL = "'images/' || id[:2] || '/' || id || '-' || image_sha256[:12] || '.png'"


def original_key(png: bytes) -> str:
    return f"originals/{hashlib.sha256(png).hexdigest()[:32]}.png"


def is_image_key(key: str) -> bool:
    """Whether the factory would have written it. Users' own files may lie in the same folders."""
    return bool(re.fullmatch(r"(images/\w\w/[0-9a-f]{32}-[0-9a-f]{12}|(spare/)?originals/[0-9a-f]{32})\.png", key))
