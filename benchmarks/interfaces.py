"""Each model at several sizes, and each command through each way in.

python -m benchmarks.interfaces [--only sizes|commands|study|memory]      (about 8 minutes; needs `minio` on the PATH)
"""

import csv
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import typer
from skimage import data

import factory
from benchmarks.common import header, one_core, peak_gigabytes, row
from benchmarks.stores import command, scratch_and_minio
from factory.synthesis.registry import MODELS
from harness.studies import TINY, write_manifest

SIZES = ("128x128", "384x512", "1024x1024")
STEPS = {"conv5": 2, "ps": 8, "fast-fs-texform": 12, "neurofovea-texform": None}


def one_size(name: str, size: str, **more: object) -> tuple[float, float]:
    """Seconds for each evaluation of a second seed, set-up apart; and the peak memory."""
    wanted = {"size": size, "network": "vgg16", "iterations": STEPS[name], "scales": 3 if size == SIZES[0] else 4}
    parameters = {key: value for key, value in wanted.items() if key in MODELS[name].parameters()} | more
    scores = [factory.synthesize(data.rocket(), name, seed, **parameters).scores for seed in range(2)][-1]
    return scores["synthesis_seconds"] / scores["evaluations"], peak_gigabytes()


def sizes() -> None:
    header("Model", *(f"{size}: s per megapixel and evaluation" for size in SIZES), "Peak at the largest, GB")
    for name in STEPS:
        with one_core() as own:
            found = [own.submit(one_size, name, size).result() for size in SIZES]
        areas = [np.prod(list(map(int, size.split("x")))) / 1e6 for size in SIZES]
        row(name, *(seconds / area for (seconds, _), area in zip(found, areas, strict=True)), found[-1][1])
    with one_core() as own:
        print()
        many = {"scale": 0.25, "aspect": 2, "fixation_x": 0.5, "fixation_y": 0.5}
        for label, more in ("17 windows", {}), ("776 windows", many):
            seconds, peak = own.submit(one_size, "fast-fs-texform", "640", **more).result()
            print(f"fast-fs-texform at 640 px with {label}: {seconds:.2f} s an evaluation, {peak:.2f} GB")


def commands() -> None:
    print(f"\n--help: {min(command('--help')[0] for _ in range(5)):.2f} s")
    with scratch_and_minio() as (folder, _, bucket):
        header(
            "Seconds",
            "Run: 1 tiny stimulus",
            "Run: 1,000 more",
            "Run: nothing left",
            "status",
            "query",
            "pick 10",
            "verify",
        )
        for name, output, workers in ("In-process, disk", "a", 1), ("Ray, disk", "b", 2), ("Ray, MinIO", bucket, 2):
            keys = {"models": [TINY | {"iterations": 1}], "output": output}
            first = command("run", write_manifest(folder, 1, images=["photos/p0.png"], seeds=[999], **keys))[0]
            manifest = write_manifest(folder, 10, seeds=100, **keys)
            calls = [["run", "--workers", workers], ["run"], ["status"], ["query", "SELECT avg(xcorr_32) FROM stimuli"]]
            calls += [["pick", "--best", 1, "--to", folder / name], ["verify"]]
            row(name, first, *(command(call[0], manifest, *call[1:])[0] for call in calls))


def _answers(trials: Path) -> Path:
    """Guesses, as a table of scored trials."""
    with (trials / "trials.csv").open() as key, (trials / "answers.csv").open("w") as file:
        rows, chance = list(csv.DictReader(key)), np.random.default_rng(0)
        file.write("participant,source,variant,correct\n")
        file.writelines(f"{r['list']},{r['source']},{r['variant']},{int(chance.random() < 1 / 3)}\n" for r in rows)
    return trials / "answers.csv"


def study() -> None:
    """From an output to the figure, with stimuli of 256 px. A tenth of them are removed at the end."""
    names = "plan", "report", "statistics", "pick, equated", "verify the set", "trials", "results", "remove"
    header("Stimuli, and trials for each of 10 observers", *names)
    for sources in 4, 100:
        with tempfile.TemporaryDirectory() as scratch:
            folder, models = Path(scratch), [{"model": "ps", "iterations": 2}]
            factory.run(manifest := write_manifest(folder, sources, models=models, seeds=10))
            picked, trials = folder / "set", folder / "trials"
            calls = [
                ["plan", manifest],
                ["report", manifest, "--to", folder / "report"],
                ["statistics", manifest, "--to", folder / "statistics.parquet"],
                ["pick", manifest, "--to", picked, "--equate", "luminance", "--gamma", 2.2, "--with-sources"],
                ["verify", picked],
                ["trials", "oddity", picked, "--to", trials, "--repeats", 10, "--observers", 10, "--runner", "jspsych"],
            ]
            seconds = [command(*call)[0] for call in calls]
            seconds.append(command("results", _answers(trials), "--to", folder / "results")[0])
            row(f"{10 * sources:,}", *seconds, command("remove", manifest, "--where", "seed = 0", "--yes")[0])
            if sources == 4:
                tried = command("try", "sample:grass", "ps", "--to", folder / "sheet.png")[0]
    print(f"\ntry, with one default ps: {tried:.1f} s")


def memory() -> None:
    """The peak resident size of a Ray worker that makes conv5 at 256 px, shared libraries included."""
    peaks = []

    def look(_: object) -> None:
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.Error, OSError, IndexError):
                if "ray::Actor" in child.cmdline()[0]:
                    peaks.append(int(Path(f"/proc/{child.pid}/status").read_text().partition("VmHWM:")[2].split()[0]))

    with tempfile.TemporaryDirectory() as folder:
        models = [{"model": "conv5", "network": "vgg16", "iterations": 25}]
        factory.run(
            write_manifest(Path(folder), 0, images=["sample:gravel"], models=models), workers=2, on_progress=look
        )
    print(f"\nA conv5 worker: {max(peaks) * 1024 / 1e9:.2f} GB")


def main(only: str = "") -> None:
    for part in sizes, commands, study, memory:
        if only in part.__name__:
            part()


if __name__ == "__main__":
    typer.run(main)
