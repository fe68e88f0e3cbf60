"""Fits the full model and the additive one, and gathers their tables."""

from collections.abc import Sequence

from factory.answers.fits.fit import FitRequest, Progress
from factory.answers.fits.mixed import tables
from factory.answers.fits.mixed.comparison import comparison_table, describe_comparison
from factory.answers.fits.mixed.convergence import describe_diagnosis, diagnose, parameters_table
from factory.answers.fits.mixed.design import Coding, Design
from factory.answers.fits.mixed.posterior import MixedFit, Posterior, Prediction
from factory.answers.fits.mixed.sampling import Sampler

# Without `--draws`, the chains go on to the next of these lengths until they have converged.
_CHAIN_LENGTHS = (1000, 2000, 4000)


def fit_design(design: Design, request: FitRequest) -> MixedFit:
    codings = _codings(design)
    chain_lengths = [request.draws] if request.draws else _CHAIN_LENGTHS
    posteriors = {}
    predictions = {}
    for name, coding in codings.items():
        on_progress = _progress_of_model(name, list(codings), request.on_progress)
        posteriors[name] = _sample_until_converged(design, coding, chain_lengths, on_progress)
        predictions[name] = Prediction(design, coding, posteriors[name])

    diagnoses = {name: diagnose(posterior) for name, posterior in posteriors.items()}
    remarks = [describe_diagnosis(name, diagnosis) for name, diagnosis in diagnoses.items()]
    all_tables = {
        "estimates": tables.estimates(predictions["full"]),
        "contrasts": tables.contrasts(predictions["full"]),
        "sources": tables.sources(predictions["full"], request.chance),
        "variance": tables.variance(codings["full"], posteriors["full"]),
        "parameters": parameters_table(codings["full"], posteriors["full"]),
        "diagnostics": [{"model": name, **diagnosis._asdict()} for name, diagnosis in diagnoses.items()],
    }
    if "additive" in predictions:
        request.on_progress(1, "comparing the models")
        all_tables["comparison"] = comparison_table(predictions)
        remarks += describe_comparison(all_tables["comparison"])
    if request.chance is None:
        remarks.append("Give --chance to get each source's probability of lying above it.")
    return MixedFit(
        tables={name: rows for name, rows in all_tables.items() if rows},  # a single condition has no contrasts
        converged=all(diagnosis.converged for diagnosis in diagnoses.values()),
        remarks=remarks,
        prediction=predictions["full"],
    )


def _codings(design: Design) -> dict[str, Coding]:
    """Returns the full model's coding, and the additive model's if there are interactions to leave out."""
    full = design.coding(with_interactions=True)
    additive = design.coding(with_interactions=False)
    if additive.names == full.names:
        return {"full": full}
    return {"full": full, "additive": additive}


def _progress_of_model(name: str, all_names: Sequence[str], on_progress: Progress) -> Progress:
    """Gives each model an equal part of the progress bar."""

    def report(share: float, activity: str) -> None:
        on_progress((all_names.index(name) + share) / len(all_names), f"{activity} the {name} model")

    return report


def _sample_until_converged(
    design: Design, coding: Coding, chain_lengths: Sequence[int], on_progress: Progress
) -> Posterior:
    on_progress(0, "compiling")
    sampler = Sampler(design, coding.matrix)
    first_length, *longer_lengths = chain_lengths
    posterior = sampler.sample(first_length, lambda share: on_progress(share, "sampling"))
    for length in longer_lengths:
        if diagnose(posterior).converged:
            break
        # How long this will go on is unknown, so the bar stays where the first round left it.
        posterior = sampler.sample(length, lambda share: on_progress(1, f"sampling longer ({share:.0%}) for"))
    return posterior
