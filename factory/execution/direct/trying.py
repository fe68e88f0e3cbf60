"""One picture under a few settings, as a labeled sheet, with no manifest or output."""

import itertools
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import Image

from factory.errors import BadInput, Problems, SynthesisFailed
from factory.execution.direct.one_stimulus import Synthesis, checked_seed, make_one, read_picture
from factory.inputs.manifest.reading import entries_of
from factory.inputs.manifest.yaml_tree import Tree
from factory.inputs.pictures.sheets import MAKER, Tile, sheet_png
from factory.inputs.study.variants import identify_all
from factory.notebook import notebook_progress
from factory.store.folders import Location, new_file
from factory.synthesis.devices.backend import cpu_threads
from factory.synthesis.devices.kinds import AUTO
from factory.synthesis.settings.parameters import Unquoted, read_integer

MAX_TRIED = 64


@dataclass
class Sheet:
    results: dict[str, Synthesis | SynthesisFailed]  # by label
    png: bytes

    def _repr_png_(self) -> bytes:
        return self.png

    def __repr__(self) -> str:
        return f"<sheet of {', '.join(self.results)}>"


def _sweep(given: object) -> list[Tree]:
    """As a manifest would have it. A tuple is a height and a width."""
    values = given if isinstance(given, list | range) else [given]
    return [
        one if isinstance(one, str) else Unquoted("x".join(map(str, one)) if isinstance(one, tuple) else one)
        for one in values
    ]


def _is_a_sheet(path: Path) -> bool:
    with suppress(OSError), Image.open(path) as image:
        return image.info.get("Software") == MAKER
    return False


def try_out(
    image: Any,
    model: str | Sequence[str],
    to: Location | None = None,
    on_progress: Callable[[float, str], None] | None = None,
    *,
    device: str = AUTO,
    **parameters: object,
) -> Sheet:
    """`image` is as for `synthesize`. A list of values is a sweep, also for `model` and `seed`.

    Each stimulus is the one that a run would make. One that fails is a tile with the reason.
    """
    if to is not None and Path(to).suffix.lower() != ".png":
        raise BadInput(f"--to {to}: must end in .png")
    seeds = list(dict.fromkeys(checked_seed(read_integer(str(one))) for one in _sweep(parameters.pop("seed", 0))))
    models = _sweep(model if isinstance(model, str) else list(model))
    entries = entries_of(models, {name: _sweep(value) for name, value in parameters.items()})
    if not 1 <= len(entries) * len(seeds) <= MAX_TRIED:
        raise BadInput(
            f"that is {len(entries) * len(seeds):,} stimuli; a sheet takes 1 to {MAX_TRIED}, and a manifest more"
        )
    pictures = {
        white: read_picture(image, [entry.setting for entry in entries if entry.setting.white == white])
        for white in {entry.setting.white for entry in entries}
    }
    variants = identify_all(entries, Path(), problems := Problems(), lambda name: "")
    problems.raise_any()

    results, cases = dict[str, Synthesis | SynthesisFailed](), list(itertools.product(variants, seeds))
    with new_file(to, _is_a_sheet) if to else nullcontext() as path, notebook_progress() as show, cpu_threads(1):
        for done, (variant, seed) in enumerate(cases):
            label = variant.name + f", seed {seed}" * (seeds != [0])

            def progress(share: float, done: int = done, label: str = label) -> None:
                (on_progress or show)((done + share) / len(cases), label)

            progress(0)
            try:
                results[label] = make_one(pictures[variant.setting.white], variant, seed, device, progress)
            except SynthesisFailed as error:
                results[label] = error
        sheet = Sheet(results, sheet_png(_rows(results)))
        if path:
            path.write_bytes(sheet.png)
    return sheet


def _rows(results: dict[str, Synthesis | SynthesisFailed]) -> list[list[Tile]]:
    """A row for each way in which the picture was prepared."""
    rows: dict[bytes, list[Tile]] = {}
    for label, result in results.items():
        if isinstance(result, SynthesisFailed):
            rows.setdefault(b"", []).append((f"{label} failed: {result}", None))
        else:
            row = rows.setdefault(result.original.tobytes(), [("original", result.for_screen(result.original))])
            row.append((label, result.for_screen(result.image)))
    return list(rows.values())
