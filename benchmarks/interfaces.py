"""Each model at several sizes, and each command through each way in.

python -m benchmarks.interfaces [--only sizes|commands|study|memory]      (about 8 minutes; needs `minio` on the PATH)
"""

import csv
import re
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import typer
from skimage import data

import factory
from benchmarks.common import header, one_core, peak_gigabytes, row
from benchmarks.stores import command, scratch_and_minio
from factory.synthesis.registry import MODELS
from factory.synthesis.settings.parameters import Size
from harness.studies import TINY, write_manifest

SIZES = (Size(128, 128), Size(384, 512), Size(1024, 1024))
ITERATIONS = {"conv5": 2, "ps": 8, "fast-fs-texform": 12, "neurofovea-texform": None}
WINDOW_LAYOUTS = {
    "17 windows": {},
    "776 windows": {"scale": 0.25, "aspect": 2, "fixation_x": 0.5, "fixation_y": 0.5},
}


class EvaluationCost(NamedTuple):
    seconds: float
    peak_gigabytes: float  # of the whole process so far


def evaluation_cost(model: str, size: Size, **other_parameters: object) -> EvaluationCost:
    """Times the second of two seeds, as the first also pays for setting up."""
    scales = 3 if size == SIZES[0] else 4
    wanted = {"size": str(size), "network": "vgg16", "iterations": ITERATIONS[model], "scales": scales}
    parameters = {name: value for name, value in wanted.items() if name in MODELS[model].parameters()}
    for seed in 0, 1:
        scores = factory.synthesize(data.rocket(), model, seed, **parameters, **other_parameters).scores
    return EvaluationCost(scores["synthesis_seconds"] / scores["evaluations"], peak_gigabytes())


def sizes() -> None:
    header("Model", *(f"{size}: s per megapixel and evaluation" for size in SIZES), "Peak at the largest, GB")
    for model in ITERATIONS:
        with one_core() as process:
            costs = {size: process.submit(evaluation_cost, model, size).result() for size in SIZES}
        per_megapixel = [cost.seconds / (size.height * size.width / 1e6) for size, cost in costs.items()]
        row(model, *per_megapixel, costs[SIZES[-1]].peak_gigabytes)
    print()
    with one_core() as process:
        for label, layout in WINDOW_LAYOUTS.items():
            seconds, peak = process.submit(evaluation_cost, "fast-fs-texform", Size(640, 640), **layout).result()
            print(f"fast-fs-texform at 640 px with {label}: {seconds:.2f} s an evaluation, {peak:.2f} GB")


def seconds_of(*arguments: object) -> float:
    """Runs a command of the factory, and returns its seconds on the clock."""
    seconds, _ = command(*arguments)
    return seconds


def commands() -> None:
    print(f"\n--help: {min(seconds_of('--help') for _ in range(5)):.2f} s")
    runs = ["Run: 1 tiny stimulus", "Run: 1,000 more", "Run: nothing left"]
    header("Seconds", *runs, "status", "query", "pick 10", "verify")
    with scratch_and_minio() as (folder, _, bucket):
        for name, output, workers in ("In-process, disk", "a", 1), ("Ray, disk", "b", 2), ("Ray, MinIO", bucket, 2):
            keys = {"models": [TINY | {"iterations": 1}], "output": output}
            manifest = write_manifest(folder, pictures=1, images=["photos/p0.png"], seeds=[999], **keys)
            first_run = seconds_of("run", manifest)
            manifest = write_manifest(folder, pictures=10, seeds=100, **keys)
            row(
                name,
                first_run,
                seconds_of("run", manifest, "--workers", workers),
                seconds_of("run", manifest),
                seconds_of("status", manifest),
                seconds_of("query", manifest, "SELECT avg(xcorr_32) FROM stimuli"),
                seconds_of("pick", manifest, "--best", 1, "--to", folder / name),
                seconds_of("verify", manifest),
            )


def write_guesses(trials: Path) -> Path:
    """Writes a table of scored answers to the folder's oddity trials, from observers who only guess."""
    random = np.random.default_rng(0)
    answers = trials / "answers.csv"
    with (trials / "trials.csv").open() as trials_file, answers.open("w") as answers_file:
        answers_file.write("participant,source,variant,correct\n")
        for trial in csv.DictReader(trials_file):
            is_correct = random.random() < 1 / 3
            answers_file.write(f"{trial['list']},{trial['source']},{trial['variant']},{int(is_correct)}\n")
    return answers


def time_study(folder: Path, pictures: int) -> None:
    manifest = write_manifest(folder, pictures, models=[{"model": "ps", "iterations": 2}], seeds=10)
    factory.run(manifest)
    picked = folder / "set"
    trials = folder / "trials"
    row(
        f"{10 * pictures:,}",
        seconds_of("plan", manifest),
        seconds_of("report", manifest, "--to", folder / "report"),
        seconds_of("statistics", manifest, "--to", folder / "statistics.parquet"),
        seconds_of("pick", manifest, "--to", picked, "--equate", "luminance", "--gamma", 2.2, "--with-sources"),
        seconds_of("verify", picked),
        seconds_of(
            "trials", "oddity", picked, "--to", trials, "--repeats", 10, "--observers", 10, "--runner", "jspsych"
        ),
        seconds_of("results", write_guesses(trials), "--to", folder / "results"),
        seconds_of("remove", manifest, "--where", "seed = 0", "--yes"),
    )


def study() -> None:
    """Times each step from an output to the figure, with stimuli of 256 px. A tenth of them are removed at the end."""
    steps = ["plan", "report", "statistics", "pick, equated", "verify the set", "trials", "results", "remove"]
    header("Stimuli, and trials for each of 10 observers", *steps)
    for pictures in 4, 100:
        with tempfile.TemporaryDirectory() as folder:
            time_study(Path(folder), pictures)
    with tempfile.TemporaryDirectory() as folder:
        seconds = seconds_of("try", "sample:grass", "ps", "--to", Path(folder) / "sheet.png")
    print(f"\ntry, with one default ps: {seconds:.1f} s")


def memory() -> None:
    """Measures the peak resident size of a Ray worker that makes conv5 at 256 px, with its shared libraries."""
    peaks_in_bytes = []

    def read_peaks(progress: object) -> None:
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.Error, OSError):  # It may have just ended.
                if "ray::Actor" in " ".join(child.cmdline()):
                    status = Path(f"/proc/{child.pid}/status").read_text()  # psutil has no peak on Linux.
                    peaks_in_bytes.extend(1024 * int(kilobytes) for kilobytes in re.findall(r"VmHWM:\s*(\d+)", status))

    with tempfile.TemporaryDirectory() as folder:
        models = [{"model": "conv5", "network": "vgg16", "iterations": 25}]
        manifest = write_manifest(Path(folder), pictures=0, images=["sample:gravel"], models=models)
        factory.run(manifest, workers=2, on_progress=read_peaks)
    print(f"\nA conv5 worker: {max(peaks_in_bytes) / 1e9:.2f} GB")


def main(only: str = "") -> None:
    for part in sizes, commands, study, memory:
        if only in part.__name__:
            part()


if __name__ == "__main__":
    typer.run(main)
