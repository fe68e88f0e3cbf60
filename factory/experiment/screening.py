"""Adds recognizability to the catalog: from people's answers, or as a model's pre-screen from a classifier."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from factory.errors import BadInput, Problems
from factory.experiment.responses import read_responses
from factory.experiment.target import Location, Target, open_target, users_sql
from factory.store import catalog, logs
from factory.store.base import in_threads
from factory.store.database import Database, Row
from factory.store.schema import CLASSIFIED, RESPONSES

CLASSIFIER = "timm/resnet50.a1_in1k"
_COMMIT_EVERY = 256


class Screened(NamedTuple):
    added: int  # stimuli classified, or responses that are new or scored anew
    known: int  # those that were there already


def screen(
    target: Location,
    responses: Location | None = None,
    participant: str | None = None,
    where: str | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> Screened:
    """`participant` is for a file that names none. `where` narrows what the classifier looks at."""
    if (where and responses) or (participant and not responses):
        raise BadInput("--participant goes with --responses, and --where without it")
    opened = open_target(target)
    result = _import(opened, Path(responses), participant) if responses else _classify(opened, where, on_progress)
    catalog.publish(opened.store)
    return result


def _import(target: Target, path: Path, participant: str | None) -> Screened:
    problems = Problems()
    with problems.collect(str(path)):
        answers = read_responses(path, participant)
    problems.raise_any()

    def matched(database: Database) -> list[Row]:
        database.create("answers", {"line": "INTEGER"} | RESPONSES.columns, answers)
        return database.rows("""
            SELECT line, a.id, s.generation, s.image_sha256, a.image_sha256 AS shown, a.response, a.recognized,
                   a.recognized IS DISTINCT FROM r.recognized AS new
            FROM answers a LEFT JOIN stimuli s USING (id)
            LEFT JOIN responses_log r ON (r.id, r.generation, r.image_sha256, r.response)
                                       = (s.id, s.generation, s.image_sha256, a.response) ORDER BY line""")

    rows = target.read(matched)
    for row in rows:
        if row["image_sha256"] is None:
            problems.add(
                f"{path}: line {row['line']}: no stimulus here has the id {row['id']!r}; is this the right target?"
            )
        elif row["shown"] not in ("", row["image_sha256"]):
            problems.add(f"{path}: line {row['line']}: {row['id']} has been remade since it was shown; delete the row")
    problems.raise_any()
    new = [row | {"recorded_at": datetime.now(UTC)} for row in rows if row["new"]]
    logs.append(target.store, RESPONSES, new)
    return Screened(len(new), len(rows) - len(new))


def _classify(target: Target, where: str | None, on_progress: Callable[[int, int], None]) -> Screened:
    def chosen(database: Database) -> list[Row]:
        with users_sql(database, "--where"):
            return database.rows(f"""SELECT id, generation, image, image_sha256, original, classifier FROM stimuli
                                     WHERE ({where or "true"}\n) ORDER BY original""")

    rows = target.read(chosen)
    if not rows:
        raise BadInput(f"--where {where!r} keeps no stimuli" if where else "there are no stimuli yet")
    new = [row for row in rows if row["classifier"] != CLASSIFIER]
    if new:
        _classify_rows(target, new, on_progress)
    return Screened(len(new), len(rows) - len(new))


def _classify_rows(target: Target, rows: list[Row], on_progress: Callable[[int, int], None]) -> None:
    import torch
    from safetensors.torch import load_file

    from factory.inputs.images import decode_png
    from factory.inputs.weights import download
    from factory.synthesis import devices
    from factory.synthesis.classifier import Classifier
    from factory.synthesis.engine import as_tensor

    devices.keep_freed_memory()
    device = devices.choose_device("auto")
    way_out = "screen once where huggingface.co can be reached and copy its cache, or use --responses"
    classifier = Classifier(load_file(download(CLASSIFIER, way_out)), device)

    def probabilities(png: bytes) -> torch.Tensor:
        return classifier(as_tensor(decode_png(png), device))

    @lru_cache(1)
    def class_of(original: str) -> int:
        return int(probabilities(target.png(original)).argmax())

    for first in range(0, len(rows), _COMMIT_EVERY):
        some, found = rows[first : first + _COMMIT_EVERY], []
        for row, png in zip(
            some, in_threads(lambda row: target.png(row["image"], row["image_sha256"]), some), strict=True
        ):
            chances = probabilities(png)
            own = chances[class_of(row["original"])]
            scores = {"classifier_rank": int((chances > own).sum()) + 1, "classifier_probability": float(own)}
            found.append(row | scores | {"classifier": CLASSIFIER, "recorded_at": datetime.now(UTC)})
            on_progress(first + len(found), len(rows))
        logs.append(target.store, CLASSIFIED, found)
