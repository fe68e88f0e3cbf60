"""Fits the model, and its additive rival, until their chains agree."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec

from factory.answers.fits.mixed import tables
from factory.answers.fits.mixed.design import Coding, Design, design_of
from factory.answers.fits.mixed.posterior import Posterior, Prediction
from factory.answers.summaries.tidy import Tidy
from factory.errors import BadInput
from factory.store.database import Row

# Without `--draws`, the chains go on to the next of these until they have converged.
_DRAWS = 1000, 2000, 4000
_LIBRARIES = "jax", "numpyro", "arviz_stats"


@dataclass
class Fit:
    prediction: Prediction
    tables: dict[str, list[Row]]
    converged: bool
    remarks: list[str]


def check_installed() -> None:
    if not all(map(find_spec, _LIBRARIES)):
        raise BadInput(
            "--fit mixed needs the extra `mixed`. Install the factory again, as "
            '`uv tool install --python 3.14 "stimulus-factory[mixed] @ SOURCE"`; in a clone, run '
            '`uv sync --extra mixed` or `pip install ".[mixed]"`'
        )


def fit_mixed(
    trials: Tidy, by: Sequence[str], chance: float | None, draws: int | None, on_progress: Callable[[float, str], None]
) -> Fit:
    from factory.answers.fits.mixed import checks

    design = design_of(trials, by)
    codings = {"full": design.coding(with_interactions=True)}
    additive = design.coding(with_interactions=False)
    if len(additive.names) < len(codings["full"].names):
        codings["additive"] = additive

    posteriors = {}
    for index, (name, coding) in enumerate(codings.items()):

        def report(share: float, doing: str, index: int = index, name: str = name) -> None:
            on_progress((index + share) / len(codings), f"{doing} the {name} model")

        posteriors[name] = sample_until_converged(design, coding, draws, report)
    predictions = {name: Prediction(design, codings[name], posterior) for name, posterior in posteriors.items()}

    full = predictions["full"]
    diagnostics = [{"model": name, **checks.diagnose(posterior)._asdict()} for name, posterior in posteriors.items()]
    found = {
        "estimates": tables.estimates(full),
        "contrasts": tables.contrasts(full),
        "sources": tables.sources(full, chance),
        "variance": tables.variance(codings["full"], posteriors["full"]),
        "parameters": checks.parameters(codings["full"], posteriors["full"]),
        "diagnostics": diagnostics,
    }
    remarks = [checks.described(row) for row in diagnostics]
    if "additive" in predictions:
        on_progress(1, "comparing the models")
        found["comparison"] = checks.comparison(predictions)
        remarks += checks.described_comparison(found["comparison"])
    if chance is None:
        remarks.append("Give --chance to get each source's probability of lying above it.")
    converged = all(row["converged"] for row in diagnostics)
    return Fit(full, {name: rows for name, rows in found.items() if rows}, converged, remarks)


def sample_until_converged(
    design: Design, coding: Coding, draws: int | None, report: Callable[[float, str], None]
) -> Posterior:
    from factory.answers.fits.mixed.checks import diagnose
    from factory.answers.fits.mixed.sampling import Sampler

    report(0, "compiling")
    sampler = Sampler(design, coding.matrix)
    for count in [draws] if draws else _DRAWS:
        # How long it will go on is unknown, so the share stays where the first round left it.
        if count == (draws or _DRAWS[0]):
            posterior = sampler.sample(count, lambda share: report(share, "sampling"))
        else:
            posterior = sampler.sample(count, lambda share: report(1, f"sampling longer ({share:.0%}) for"))
        if diagnose(posterior).converged:
            break
    return posterior
