"""`results` and `screen` at scale, and the mixed model beside brms.

    python -m benchmarks.answers scaling
    python -m benchmarks.answers mixed FILE COLUMN,COLUMN

`mixed` needs a table with `correct`, an observer and a source, and R with brms. All times are CPU seconds.
"""

import csv
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import factory
from benchmarks.common import header, row
from harness.studies import COMMAND, TINY, rows, write_manifest

_TRIALS_EACH = 100
_TURNS = 10  # for which each session answers each stimulus
_BRMS = """
suppressMessages(library(brms))
if (!nzchar(system.file("include", package = "BH"))) rstan::rstan_options(boost_lib = "/usr/include")  # on Debian
cells <- read.csv(commandArgs(TRUE)[1])
terms <- paste(c("1", grep("^x", names(cells), value = TRUE)), collapse = " + ")
fit <- brm(
  as.formula(sprintf("right | trials(n) ~ %s + (%s | observer) + (%s | source)", terms, terms, terms)),
  data = cells, family = binomial(), chains = 4, cores = 1, warmup = 500, iter = 1500, seed = 1, refresh = 0,
  control = list(adapt_delta = 0.9),
  prior = c(prior(normal(0, 2), class = b), prior(normal(0, 2), class = Intercept),
            prior(cauchy(0, 1), class = sd), prior(lkj(2), class = cor))
)
draws <- as.array(fit, variable = "^(b|sd)_", regex = TRUE)
write.csv(matrix(draws, ncol = dim(draws)[3], dimnames = list(NULL, dimnames(draws)[[3]])), commandArgs(TRUE)[2],
          row.names = FALSE)
"""


def _measured(*command: object) -> tuple[float, float]:
    """The CPU seconds of a process and its children, and its peak memory in MB."""
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def _oddity_study(folder: Path, observers: int, sources: int) -> None:
    """A trial folder with a list for each observer, and a runner's file for each."""
    chance = np.random.default_rng(0)
    (folder / "data").mkdir(parents=True)
    (folder / "stimulus-factory.json").write_text(json.dumps({"experiment": "x1"}))
    key = ["list,trial,id,source,variant,oddball,oddball_position\n"]
    for observer in range(1, observers + 1):
        lines = ["task,experiment,participant,session,list,trial,response,rt,duration_ms\n"]
        for trial, source in enumerate(chance.choice(sources, _TRIALS_EACH, replace=False), 1):
            oddball = ("original", "synthesis")[trial // 4 % 2]
            key.append(f"{observer},{trial},{source:032x},{source}.png,v{trial % 4},{oddball},{trial % 3 + 1}\n")
            answer = f"{chance.integers(1, 4)},{chance.integers(200, 1400)}"
            lines.append(f"oddity,x1,p{observer},s{observer:012},{observer},{trial},{answer},200\n")
        (folder / f"data/{observer}.csv").write_text("".join(lines))
    (folder / "trials.csv").write_text("".join(key))


def scaling() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        header("Observers", "Sources", "Trials", "`results`, s", "MB")
        for observers, sources in (30, 100), (300, 1000), (3000, 10_000):
            folder = Path(scratch, str(observers))
            _oddity_study(folder, observers, sources)
            seconds, megabytes = _measured(*COMMAND, "results", folder / "data", "--to", folder / "results")
            row(observers, sources, observers * _TRIALS_EACH, seconds, round(megabytes))

        header("Sessions under one code", "Answers", "`screen`, s", "The same files again, s")
        for sessions in 20, 200, 2000:
            folder = Path(scratch, f"screen{sessions}")
            factory.run(write_manifest(folder, 5, models=[TINY | {"iterations": 1}]), workers=1)
            ids = [stimulus["id"] for stimulus in rows(folder / "out")] * _TURNS
            (folder / "data").mkdir()
            for session in range(sessions):
                lines = (f"lab,{session},{trial},{one},{(trial + session) % 2}\n" for trial, one in enumerate(ids))
                (folder / f"data/{session}.csv").write_text(
                    "participant,session,trial,id,recognized\n" + "".join(lines)
                )
            command = *COMMAND, "screen", folder / "out", "--responses", folder / "data"
            row(sessions, sessions * len(ids), _measured(*command)[0], _measured(*command)[0])


def mixed(path: str, by: str) -> None:
    """Both fit the same binomial cells, with the same priors, chains, warm-up, draws and target acceptance."""
    from arviz_stats.base import array_stats

    from factory.answers.fits.mixed.design import design_of
    from factory.answers.fits.mixed.sampling import CHAINS, Sampler
    from factory.answers.reading.reader import read_answers
    from factory.answers.records import Options
    from factory.answers.summaries.scored_trials import ScoredTrials

    columns = by.split(",")
    design = design_of(ScoredTrials(read_answers([Path(path)], Options()).sittings, []).tidy(columns), columns)
    matrix = design.coding(with_interactions=True).matrix

    posterior = Sampler(design, matrix).sample(1000, lambda share: None)
    our_seconds = time.process_time()  # with loading the libraries and reading the file
    ours = np.concatenate([posterior.coefficients, posterior.sds[:, :, 0], posterior.sds[:, :, 1]], -1)

    with tempfile.TemporaryDirectory() as scratch:
        with Path(scratch, "cells.csv").open("w", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["observer", "source", "right", "n", *(f"x{n:02}" for n in range(1, matrix.shape[1]))])
            for observer, source, condition, right, n in zip(*design.cells, strict=True):
                writer.writerow([f"o{observer}", f"s{source}", int(right), int(n), *matrix[condition, 1:]])
        Path(scratch, "fit.R").write_text(_BRMS)
        subprocess.run(["Rscript", "fit.R", "cells.csv", "draws.csv"], cwd=scratch, check=True, stdout=sys.stderr)
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        theirs = np.loadtxt(Path(scratch, "draws.csv"), delimiter=",", skiprows=1).reshape(CHAINS, 1000, -1)

    header("Sampler", "Seconds", "Lowest ESS", "Median ESS", "Lowest ESS a second", "Median ESS a second")
    for name, seconds, draws in ("factory", our_seconds, ours), ("brms", usage.ru_utime + usage.ru_stime, theirs):
        sizes = array_stats.ess(draws, chain_axis=0, draw_axis=1)
        lowest, median = float(sizes.min()), float(np.median(sizes))
        row(name, seconds, round(lowest), round(median), lowest / seconds, median / seconds)
    quantiles = [np.quantile(draws, [0.025, 0.5, 0.975], axis=(0, 1)) for draws in (ours, theirs)]
    low, median, high = np.abs(quantiles[0] - quantiles[1]).max(1)
    print(
        f"\nThe coefficients and SDs differ by up to {median:.3f}, and their intervals' ends by {max(low, high):.3f}."
    )


if __name__ == "__main__":
    {"scaling": scaling, "mixed": mixed}[sys.argv[1]](*sys.argv[2:])
