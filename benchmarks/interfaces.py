"""Each model at several sizes, and each command through each way in.

python -m benchmarks.interfaces [--only sizes|commands|memory]      (about 5 minutes; needs `minio` on the PATH)
"""

import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import torch
import typer
from skimage import data

import factory
from benchmarks.common import header, one_core, peak_gigabytes, row
from benchmarks.stores import command, scratch_and_minio
from factory.synthesis.registry import MODELS
from harness.studies import TINY, write_manifest

SIZES = ("128x128", "384x512", "1024x1024")
STEPS = {"conv5": 2, "ps": 8, "fast-fs-texform": 12, "neurofovea-texform": None}
CONV5_FLOPS_PER_PIXEL = 2 * 2 * 36 / 16 * 8.75 * 64 * 64  # Winograd's products, forward and back, for VGG-16


def one_size(name: str, size: str, **more: object) -> tuple[float, float]:
    """Seconds for each evaluation of a second seed, set-up apart; and the peak memory."""
    wanted = {"size": size, "network": "vgg16", "iterations": STEPS[name], "scales": 3 if size == SIZES[0] else 4}
    parameters = {key: value for key, value in wanted.items() if key in MODELS[name].parameters()} | more
    scores = [factory.synthesize(data.rocket(), name, seed, **parameters).scores for seed in range(2)][-1]
    return scores["synthesis_seconds"] / scores["evaluations"], peak_gigabytes()


def core_rate() -> float:
    matrix, times = torch.randn(1024, 1024), []
    for _ in range(10):
        began = time.process_time()
        matrix @ matrix
        times.append(time.process_time() - began)
    return 2 * 1024**3 / min(times)


def sizes() -> None:
    header("Model", *(f"{size}: s per megapixel and evaluation" for size in SIZES), "Peak at the largest, GB")
    for name in STEPS:
        with one_core() as own:
            found = [own.submit(one_size, name, size).result() for size in SIZES]
        areas = [np.prod(list(map(int, size.split("x")))) / 1e6 for size in SIZES]
        row(name, *(seconds / area for (seconds, _), area in zip(found, areas, strict=True)), found[-1][1])
    with one_core() as own:
        rate = own.submit(core_rate).result()
        print(
            f"\nThe core does {rate / 1e9:.0f} GFLOP/s, "
            f"so conv5's floor is {1e6 * CONV5_FLOPS_PER_PIXEL / rate:.2f} s per megapixel."
        )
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
    for part in sizes, commands, memory:
        if only in part.__name__:
            part()


if __name__ == "__main__":
    typer.run(main)
