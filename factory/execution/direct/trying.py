"""`factory try`: one picture under a few settings, as a labeled sheet, with no manifest or output."""

import itertools
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from factory.errors import BadInput, Problems, SynthesisFailed
from factory.execution.direct.arguments import ImageArgument, checked_seed, read_picture
from factory.execution.direct.one_stimulus import Synthesis, make_one
from factory.inputs.manifest.sweeps import ModelEntry, entries_of
from factory.inputs.manifest.yaml_tree import Tree
from factory.inputs.pictures.pixels import Picture
from factory.inputs.pictures.sheets import MAKER, Tile, sheet_png
from factory.inputs.study.variants import Variant, identify_all
from factory.notebook import notebook_progress
from factory.store.folders import Location, new_file
from factory.synthesis.devices.backend import cpu_threads
from factory.synthesis.settings.devices import AUTO
from factory.synthesis.settings.parameters import Unquoted, read_integer

_MOST_STIMULI = 64

Results = dict[str, Synthesis | SynthesisFailed]  # by the label of their tile


@dataclass
class Sheet:
    results: Results
    png: bytes

    def _repr_png_(self) -> bytes:
        return self.png

    def __repr__(self) -> str:
        return f"<sheet of {', '.join(self.results)}>"


class _Case(NamedTuple):
    """What one tile of the sheet is made from."""

    label: str
    picture: Picture
    variant: Variant
    seed: int


def try_out(
    image: ImageArgument,
    model: str | Sequence[str],
    to: Location | None = None,
    on_progress: Callable[[float, str], None] | None = None,
    *,
    device: str = AUTO,
    **parameters: object,
) -> Sheet:
    """Makes the stimuli that a run would make of one image, and lays them out beside their original.

    `image` is as for `synthesize`. A list of values is a sweep, also for `model` and `seed`. A stimulus that fails
    becomes a tile with the reason. `on_progress` receives the share that is done, and the label of the present tile.
    """
    if to is not None and Path(to).suffix.lower() != ".png":
        raise BadInput(f"--to {to}: must end in .png")
    cases = _list_cases(image, model, parameters)
    destination = new_file(to, _is_earlier_sheet) if to else nullcontext()
    with destination as path, notebook_progress() as show_in_notebook, cpu_threads(1):
        results = _make_all(cases, device, on_progress or show_in_notebook)
        sheet = Sheet(results, sheet_png(_arrange_in_rows(results)))
        if path:
            path.write_bytes(sheet.png)
    return sheet


def _list_cases(image: ImageArgument, model: str | Sequence[str], parameters: dict[str, object]) -> list[_Case]:
    """Expands the sweeps, and checks them and the image."""
    seeds = _read_seeds(parameters.get("seed", 0))
    sweeps: dict[str, Tree] = {name: _as_sweep(value) for name, value in parameters.items() if name != "seed"}
    model_names = [model] if isinstance(model, str) else list(model)
    entries = entries_of(_as_sweep(model_names), sweeps)
    count = len(entries) * len(seeds)
    if not 1 <= count <= _MOST_STIMULI:
        raise BadInput(f"that is {count:,} stimuli; a sheet takes 1 to {_MOST_STIMULI}, so use a manifest for more")

    pictures = _read_pictures_by_white(image, entries)
    problems = Problems()
    variants = identify_all(entries, Path(), problems, lambda name: "")
    problems.raise_any()

    cases = []
    for variant, seed in itertools.product(variants, seeds):
        label = variant.name if seeds == [0] else f"{variant.name}, seed {seed}"
        cases.append(_Case(label, pictures[variant.setting.white], variant, seed))
    return cases


def _as_sweep(argument: object) -> list[Tree]:
    """Writes a value, or a list or range of them, as a manifest would have it. A tuple is a height and a width."""
    values = argument if isinstance(argument, list | range) else [argument]
    sweep: list[Tree] = []
    for value in values:
        if isinstance(value, str):
            sweep.append(value)
        elif isinstance(value, tuple):
            sweep.append(Unquoted("x".join(str(side) for side in value)))
        else:
            sweep.append(Unquoted(value))
    return sweep


def _read_seeds(argument: object) -> list[int]:
    """A seed that is listed twice counts once."""
    seeds = [checked_seed(read_integer(str(value))) for value in _as_sweep(argument)]
    return list(dict.fromkeys(seeds))


def _read_pictures_by_white(image: ImageArgument, entries: Sequence[ModelEntry]) -> dict[float | None, Picture]:
    """The parameter `white` changes how the image is decoded, so it is read once for each value."""
    pictures = {}
    for white in {entry.setting.white for entry in entries}:
        settings = [entry.setting for entry in entries if entry.setting.white == white]
        pictures[white] = read_picture(image, settings)
    return pictures


def _make_all(cases: list[_Case], device: str, on_progress: Callable[[float, str], None]) -> Results:
    def make(index: int, case: _Case) -> Synthesis | SynthesisFailed:
        def report(share: float) -> None:
            on_progress((index + share) / len(cases), case.label)

        report(0)
        try:
            return make_one(case.picture, case.variant, case.seed, device, report)
        except SynthesisFailed as error:
            return error

    return {case.label: make(index, case) for index, case in enumerate(cases)}


def _arrange_in_rows(results: Results) -> list[list[Tile]]:
    """Stimuli with the same prepared original share a row, which begins with it. Failures have their own row."""
    rows: dict[bytes | None, list[Tile]] = {}
    for label, result in results.items():
        if isinstance(result, SynthesisFailed):
            rows.setdefault(None, []).append((f"{label} failed: {result}", None))
            continue
        original = result.original.tobytes()
        if original not in rows:
            rows[original] = [("original", result.for_screen(result.original))]
        rows[original].append((label, result.for_screen(result.image)))
    return list(rows.values())


def _is_earlier_sheet(path: Path) -> bool:
    """Only such a file may be overwritten."""
    try:
        with Image.open(path) as image:
            return image.info.get("Software") == MAKER
    except OSError:
        return False
