"""The format of an output: its logs, their columns, and the names of its files.

A log is a folder of Parquet files that never change. Its content is the union of their rows, and where several rows
have the same key, one of them wins. The log `JOURNAL` has a row for each stimulus. The catalog that users see is the
journal, joined with the `NOTES` that are added later, such as labels and people's answers.

To add a column to the catalog:

1. Add its name and type to `JOURNAL` below. The type is one of VARCHAR, BOOLEAN, INTEGER, BIGINT, DOUBLE,
   TIMESTAMPTZ, INTEGER[] and FLOAT[].
2. Give it a value under the same name. A score of the stimulus's pixels goes into `synthesis/quality/scores.py`, what
   is known of its descent into `synthesis/engine.py`, and what describes the machine or the run into
   `execution/worker/committing.py`. A value whose name is not a column here is not stored.
3. Describe it in the table of columns in `docs/catalog.md`, and for a picked set's readers in `sets/folder/columns.py`.
   A set keeps the master's value, unless `sets/equating/measuring.py` measures it again, like the mean and the SD.
4. If the report is to show it, add it to `report/contents.py` and `report/templates/common.js`.

`FORMAT` stays as it is. The new column is null in older rows, and appears in `catalog.parquet` when that is next
written. Older releases keep it when they merge files. Never rename a column or change its type, as the files that users
have stored keep the old one.
"""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

FORMAT = 2  # raise it only for a change that an earlier release could not read
MARKER = "stimulus-factory.json"  # every folder that the factory writes has this file, so that scans leave it out
CATALOG = "catalog.parquet"
SPARE = "spare/"  # `SPARE + key` is the second copy of a file that nothing else could rebuild
DAMAGED = "damaged/"  # a repair keeps the files that it replaces here


@dataclass(frozen=True, eq=False, kw_only=True)
class Log:
    folder: str
    columns: dict[str, str]  # each column's name and type
    key: str  # the columns that identify a row, as SQL
    winner: str  # of rows with the same key, the first in this SQL order wins
    has_spare: bool = True  # whether each file is also written to `SPARE`
    defaults_for_format_1: dict[str, str] = field(default_factory=dict)  # SQL for the key columns that it lacked

    @property
    def view(self) -> str:
        """The name of the SQL view with this log's winning rows, such as `labels_log`."""
        return self.folder.removeprefix("notes/") + "_log"


# A stimulus is defined by its source, its recipe and its seed. Its id is a hash of them, so a column that is added to
# either of these two changes every id.
SOURCE = {
    "source": "VARCHAR",  # the picture's path, as the manifest has it
    "source_sha256": "VARCHAR",
}
RECIPE = {
    "model": "VARCHAR",
    "revision": "INTEGER",
    "params": "VARCHAR",  # JSON
    "weights_sha256": "VARCHAR",
}
_IDENTITY = {"id": "VARCHAR", **SOURCE, "variant": "VARCHAR", "seed": "BIGINT", **RECIPE}

JOURNAL = Log(
    folder="journal",
    columns={
        **_IDENTITY,
        # The files
        "image": "VARCHAR",
        "image_sha256": "VARCHAR",
        "original": "VARCHAR",
        "cutout_doubt": "VARCHAR",
        "generation": "INTEGER",  # how often the stimulus came back after a retraction
        # The descent
        "loss_initial": "DOUBLE",
        "loss_before_matching": "DOUBLE",
        "loss_after_matching": "DOUBLE",
        "iterations": "INTEGER",
        "evaluations": "INTEGER",
        "stop_reason": "VARCHAR",
        "loss_curve": "FLOAT[]",
        "loss_curve_iterations": "INTEGER[]",
        # Measures of the stored image
        "clipped_fraction": "DOUBLE",
        "mean_luminance": "DOUBLE",
        "rms_contrast": "DOUBLE",
        "ms_ssim": "DOUBLE",
        "xcorr_32": "DOUBLE",
        "xcorr_64": "DOUBLE",
        "xcorr_128": "DOUBLE",
        "self_xcorr_32": "DOUBLE",
        "self_xcorr_64": "DOUBLE",
        "self_xcorr_128": "DOUBLE",
        "response_correlation": "DOUBLE",
        # How, where and when it was made
        "synthesis_seconds": "DOUBLE",
        "total_seconds": "DOUBLE",
        "batch_size": "INTEGER",
        "device": "VARCHAR",
        "precision": "VARCHAR",
        "host": "VARCHAR",
        "versions": "VARCHAR",
        "module_fingerprint": "VARCHAR",
        "finished_at": "TIMESTAMPTZ",
    },
    key="id",
    winner="generation DESC, finished_at, image_sha256",
    has_spare=False,  # the catalog is its second copy
)

FAILURES = Log(
    folder="failures",
    columns={
        **_IDENTITY,
        "error": "VARCHAR",  # a null closes the failure, once its manifest no longer asks for the stimulus
        "manifest": "VARCHAR",  # the manifest's file name
        "attempts": "INTEGER",
        "failed_at": "TIMESTAMPTZ",
    },
    key="id",
    winner="failed_at DESC",
)

# The labels that the manifests' tables give to each source. They become the catalog's columns `label_…`.
LABELS = Log(
    folder="notes/labels",
    columns={
        **SOURCE,
        "headings": "VARCHAR",  # the labels' names; they are part of the key, so two tables never displace each other
        "labels": "VARCHAR",  # a JSON merge patch, in which a null takes a label away
        "tables": "VARCHAR",  # a patch with the name of each label's table; null in rows from release 0.2.0
        "edit": "INTEGER",  # one more than the edit that it replaces, as clocks cannot be trusted
    },
    key="source, source_sha256, headings",
    winner="edit DESC, labels",
    defaults_for_format_1={"headings": "''"},
)

# The current name of each variant. The journal has the name that it had when the stimulus was made.
VARIANTS = Log(
    folder="notes/variants",
    columns={
        "model": "VARCHAR",
        "params": "VARCHAR",
        "variant": "VARCHAR",
        "revision": "INTEGER",
        "edit": "INTEGER",
    },
    key="model, revision, params",
    winner="edit DESC, variant",
    defaults_for_format_1={"revision": "1"},
)

# A retraction takes a stimulus out of the catalog, up to and including that generation.
RETRACTIONS = Log(
    folder="notes/retractions",
    columns={
        "id": "VARCHAR",
        "image_sha256": "VARCHAR",
        "generation": "INTEGER",
        "reason": "VARCHAR",  # `REMOVED`, or what `verify` found wrong with the image
        "keeps_image": "BOOLEAN",  # the image stays if people have answered it
        "recorded_at": "TIMESTAMPTZ",
    },
    key="id",
    winner="generation DESC",
)
REMOVED = "removed"  # the reason of a retraction that a user asked for, which no repair undoes

# A third copy of those retractions that a user asked for. The catalog cannot be one, as it lacks their rows.
REMOVALS = Log(
    folder="removed",
    columns=RETRACTIONS.columns,
    key=RETRACTIONS.key,
    winner=RETRACTIONS.winner,
    has_spare=False,
)

# The networks' pre-screen. It is joined by `image_sha256`, so it follows an image's bytes under any id.
SCREEN_SCORES = {
    "classifier": "VARCHAR",
    "classifier_rank": "INTEGER",
    "classifier_probability": "DOUBLE",
    "likeness": "DOUBLE",
}
CLASSIFIED = Log(
    folder="notes/classified",
    columns={"id": "VARCHAR", "image_sha256": "VARCHAR", **SCREEN_SCORES, "recorded_at": "TIMESTAMPTZ"},
    key="id, image_sha256",
    winner="recorded_at DESC",
)

# People's answers, one to a row. They too are joined by `image_sha256`, and the catalog sums them up.
ANSWER_TALLIES = {
    "recognized_fraction": "DOUBLE",
    "n_responses": "INTEGER",
    "n_unsettled": "INTEGER",
}
RESPONSES = Log(
    folder="notes/responses",
    columns={
        "id": "VARCHAR",
        "image_sha256": "VARCHAR",
        "response": "VARCHAR",  # identifies the answer, so that importing it again adds nothing
        "recognized": "BOOLEAN",  # null while the answer is doubtful and nobody has settled it
        "was_typed": "BOOLEAN",
        # The next seven tell a second session from a copy of the first. They are hashed or random, and name nobody.
        "observer": "VARCHAR",
        "sitting": "VARCHAR",
        "file": "VARCHAR",
        "session": "VARCHAR",
        "day": "VARCHAR",
        "time": "VARCHAR",
        "wording": "VARCHAR",
        # These two are text, exactly as the file of answers had them.
        "rt": "VARCHAR",
        "time_elapsed": "VARCHAR",
        "line": "INTEGER",
        "trial": "INTEGER",
        "recorded_at": "TIMESTAMPTZ",
    },
    key="id, image_sha256, response",
    winner="recorded_at DESC",
)

# What was learned of each input file, so that resuming reads none of them again. Losing this log costs only time.
INPUTS = Log(
    folder="inputs",
    columns={
        "name": "VARCHAR",
        "stamp": "VARCHAR",
        "sha256": "VARCHAR",
        "height": "INTEGER",
        "width": "INTEGER",
        "checks": "VARCHAR",
        "doubt": "VARCHAR",
    },
    key="name, stamp",
    winner="length(checks) DESC",
    has_spare=False,
)

NOTES = (LABELS, VARIANTS, RETRACTIONS, CLASSIFIED, RESPONSES)
LOGS = (JOURNAL, FAILURES, INPUTS, REMOVALS, *NOTES)


def stimulus_id(row: Mapping[str, object]) -> str:
    defining_values = [row[name] for name in (*SOURCE, *RECIPE, "seed")]
    return hashlib.sha256(json.dumps(defining_values).encode()).hexdigest()[:32]


def image_key(stimulus: str, image_sha256: str) -> str:
    """Returns where the image of the stimulus with that id is stored.

    The key holds the image's hash, so two attempts never overwrite each other, and a row always matches its image.
    """
    return f"images/{stimulus[:2]}/{stimulus}-{image_sha256[:12]}.png"


IMAGE_KEY_SQL = "'images/' || id[:2] || '/' || id || '-' || image_sha256[:12] || '.png'"  # the same as `image_key`


def original_key(png: bytes) -> str:
    return f"originals/{hashlib.sha256(png).hexdigest()[:32]}.png"


_IMAGE_KEY = re.compile(r"images/\w\w/[0-9a-f]{32}-[0-9a-f]{12}\.png")
_ORIGINAL_KEY = re.compile(r"(spare/)?originals/[0-9a-f]{32}\.png")


def is_image_key(key: str) -> bool:
    """Whether a stimulus or an original could have this key. Users' own files may lie in the same folders."""
    return bool(_IMAGE_KEY.fullmatch(key) or _ORIGINAL_KEY.fullmatch(key))
