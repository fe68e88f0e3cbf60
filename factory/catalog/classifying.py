"""A model's pre-screen: how like its original each stimulus is to two networks."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import lru_cache

from factory.catalog.view import IS_LINEAR, CatalogView, users_sql
from factory.errors import BadInput
from factory.store import catalog, files
from factory.store.base import in_threads
from factory.store.database import Database, Row
from factory.store.schema import CLASSIFIED

_COMMIT_EVERY = 256


def classify(view: CatalogView, where: str | None, on_progress: Callable[[int, int], None]) -> tuple[int, int]:
    """How many stimuli were new, and how many known."""

    def chosen(database: Database) -> list[Row]:
        with users_sql(database, "--where"):
            return database.rows(f"""SELECT id, image, image_sha256, original, likeness, {IS_LINEAR} AS is_linear
                                     FROM stimuli WHERE ({where or "true"}\n) ORDER BY original""")

    rows = view.read(chosen)
    if not rows:
        raise BadInput(f"--where {where!r} keeps no stimuli" if where else "there are no stimuli yet")
    new = [row for row in rows if row["likeness"] is None]
    if new:
        catalog.open_for_writing(view.store)
        _classify_rows(view, new, on_progress)
    return len(new), len(rows) - len(new)


def _classify_rows(view: CatalogView, rows: list[Row], on_progress: Callable[[int, int], None]) -> None:
    import torch
    from safetensors.torch import load_file

    from factory.inputs.pictures.masters import decode_for_screen
    from factory.inputs.study.model_files import download
    from factory.synthesis.devices.backend import open_backend
    from factory.synthesis.engine import as_tensor
    from factory.synthesis.networks.observer import CLASSIFIER, EMBEDDER, Observer, likeness

    device = open_backend().device
    way_out = "screen once where huggingface.co can be reached and copy its cache, or use --responses"
    observer = Observer(load_file(download(CLASSIFIER, way_out)), load_file(download(EMBEDDER, way_out)), device)

    def seen(png: bytes, is_linear: bool) -> tuple[torch.Tensor, torch.Tensor]:
        image = as_tensor(decode_for_screen(png, is_linear), device)
        return observer.probabilities(image), observer.embedding(image)

    @lru_cache(1)
    def seen_original(key: str, is_linear: bool) -> tuple[torch.Tensor, torch.Tensor]:
        return seen(view.png(key), is_linear)

    for first in range(0, len(rows), _COMMIT_EVERY):
        some, found = rows[first : first + _COMMIT_EVERY], []
        for row, png in zip(
            some, in_threads(lambda row: view.png(row["image"], row["image_sha256"]), some), strict=True
        ):
            chances, embedding = seen(png, row["is_linear"])
            original_chances, original_embedding = seen_original(row["original"], row["is_linear"])
            own = chances[original_chances.argmax()]
            scores = {
                "classifier_rank": int((chances > own).sum()) + 1,
                "classifier_probability": float(own),
                "likeness": likeness(embedding, original_embedding),
            }
            found.append(row | scores | {"classifier": CLASSIFIER, "recorded_at": datetime.now(UTC)})
            on_progress(first + len(found), len(rows))
        files.append(view.store, CLASSIFIED, found)
