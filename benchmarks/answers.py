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
from typing import NamedTuple

import numpy as np

import factory
from benchmarks.common import header, row
from factory.answers.fits.mixed.design import Design, design_of
from factory.answers.reading.options import Options
from factory.answers.reading.reader import read_answers
from factory.answers.summaries.scored_trials import ScoredTrials
from harness.studies import COMMAND, TINY, rows, write_manifest

_TRIALS_PER_OBSERVER = 100
_ANSWERS_PER_STIMULUS = 10  # in each session of `screen`
_DRAWS = 1000  # of each chain; the R script has the same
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


class Cost(NamedTuple):
    seconds: float  # of CPU time, with the process's children
    megabytes: float  # at the peak


class Sampled(NamedTuple):
    seconds: float
    draws: np.ndarray  # (chains, draws, parameters): the coefficients, and their SDs among observers and among sources


def _cost_of_command(*arguments: object) -> Cost:
    process = subprocess.Popen([*COMMAND, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def _write_oddity_study(folder: Path, n_observers: int, n_sources: int) -> None:
    """Writes a trial folder with a list for each observer, and a runner's file for each."""
    rng = np.random.default_rng(0)
    (folder / "data").mkdir(parents=True)
    (folder / "stimulus-factory.json").write_text(json.dumps({"experiment": "x1"}))
    key = ["list,trial,id,source,variant,oddball,oddball_position\n"]
    for observer in range(1, n_observers + 1):
        lines = ["task,experiment,participant,session,list,trial,response,rt,duration_ms\n"]
        for trial, source in enumerate(rng.choice(n_sources, _TRIALS_PER_OBSERVER, replace=False), 1):
            oddball = "original" if trial % 8 < 4 else "synthesis"
            key.append(f"{observer},{trial},{source:032x},{source}.png,v{trial % 4},{oddball},{trial % 3 + 1}\n")
            response = rng.integers(1, 4)
            rt = rng.integers(200, 1400)
            lines.append(f"oddity,x1,p{observer},s{observer:012},{observer},{trial},{response},{rt},200\n")
        (folder / f"data/{observer}.csv").write_text("".join(lines))
    (folder / "trials.csv").write_text("".join(key))


def _write_naming_study(folder: Path, n_sessions: int) -> int:
    """Makes stimuli, and writes a file for each session of one participant. Returns the number of answers."""
    factory.run(write_manifest(folder, 5, models=[TINY | {"iterations": 1}]), workers=1)
    ids = [stimulus["id"] for stimulus in rows(folder / "out")] * _ANSWERS_PER_STIMULUS
    (folder / "data").mkdir()
    for session in range(n_sessions):
        lines = ["participant,session,trial,id,recognized\n"]
        for trial, stimulus_id in enumerate(ids):
            lines.append(f"lab,{session},{trial},{stimulus_id},{(trial + session) % 2}\n")
        (folder / f"data/{session}.csv").write_text("".join(lines))
    return n_sessions * len(ids)


def scaling() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        header("Observers", "Sources", "Trials", "`results`, s", "MB")
        for n_observers, n_sources in (30, 100), (300, 1000), (3000, 10_000):
            folder = Path(scratch, str(n_observers))
            _write_oddity_study(folder, n_observers, n_sources)
            cost = _cost_of_command("results", folder / "data", "--to", folder / "results")
            row(n_observers, n_sources, n_observers * _TRIALS_PER_OBSERVER, cost.seconds, round(cost.megabytes))

        header("Sessions under one code", "Answers", "`screen`, s", "The same files again, s")
        for n_sessions in 20, 200, 2000:
            folder = Path(scratch, f"screen{n_sessions}")
            n_answers = _write_naming_study(folder, n_sessions)
            command = "screen", folder / "out", "--responses", folder / "data"
            first = _cost_of_command(*command)
            again = _cost_of_command(*command)
            row(n_sessions, n_answers, first.seconds, again.seconds)


def _sample_with_numpyro(design: Design, matrix: np.ndarray) -> Sampled:
    from factory.answers.fits.mixed.sampling import Sampler

    posterior = Sampler(design, matrix).sample(_DRAWS, on_progress=lambda share: None)
    seconds = time.process_time()  # with loading the libraries and reading the file
    return Sampled(seconds, np.concatenate([posterior.coefficients, posterior.observer_sds, posterior.source_sds], -1))


def _sample_with_brms(design: Design, matrix: np.ndarray) -> Sampled:
    predictors = matrix[:, 1:]  # brms adds the intercept itself
    with tempfile.TemporaryDirectory() as scratch:
        with Path(scratch, "cells.csv").open("w", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["observer", "source", "right", "n", *(f"x{n:02}" for n in range(1, matrix.shape[1]))])
            for observer, source, condition, n_correct, n_trials in zip(*design.cells, strict=True):
                writer.writerow([f"o{observer}", f"s{source}", int(n_correct), int(n_trials), *predictors[condition]])
        Path(scratch, "fit.R").write_text(_BRMS)
        subprocess.run(["Rscript", "fit.R", "cells.csv", "draws.csv"], cwd=scratch, check=True, stdout=sys.stderr)
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        draws = np.loadtxt(Path(scratch, "draws.csv"), delimiter=",", skiprows=1)
    return Sampled(usage.ru_utime + usage.ru_stime, draws.reshape(-1, _DRAWS, draws.shape[1]))


def mixed(path: str, by: str) -> None:
    """Both fit the same binomial cells, with the same priors, chains, warm-up, draws and target acceptance."""
    from arviz_stats.base import array_stats

    columns = by.split(",")
    reading = read_answers([Path(path)], Options())
    trials = ScoredTrials(reading.sessions, reading.swept_columns).tidy(columns)
    design = design_of(trials, columns)
    matrix = design.coding(with_interactions=True).matrix
    ours = _sample_with_numpyro(design, matrix)
    theirs = _sample_with_brms(design, matrix)

    header("Sampler", "Seconds", "Lowest ESS", "Median ESS", "Lowest ESS a second", "Median ESS a second")
    for name, (seconds, draws) in ("factory", ours), ("brms", theirs):
        sizes = array_stats.ess(draws, chain_axis=0, draw_axis=1)
        lowest = float(sizes.min())
        median = float(np.median(sizes))
        row(name, seconds, round(lowest), round(median), lowest / seconds, median / seconds)

    our_quantiles = np.quantile(ours.draws, [0.025, 0.5, 0.975], axis=(0, 1))
    their_quantiles = np.quantile(theirs.draws, [0.025, 0.5, 0.975], axis=(0, 1))
    low, median, high = np.abs(our_quantiles - their_quantiles).max(axis=1)
    print(
        f"\nThe coefficients and SDs differ by up to {median:.3f}, and their intervals' ends by {max(low, high):.3f}."
    )


if __name__ == "__main__":
    benchmarks = {"scaling": scaling, "mixed": mixed}
    benchmarks[sys.argv[1]](*sys.argv[2:])
