"""The way into `--fit mixed`. This file loads without the optional libraries, which are also slow to import."""

from importlib.util import find_spec

from factory.answers.fits.fit import Fit, FitRequest
from factory.answers.fits.mixed.design import design_of
from factory.errors import BadInput

_LIBRARIES = ("jax", "numpyro", "arviz_stats")


def check_installed() -> None:
    if not all(find_spec(name) for name in _LIBRARIES):
        raise BadInput(
            "--fit mixed needs the extra `mixed`. Install the factory again, as "
            '`uv tool install --python 3.14 "stimulus-factory[mixed] @ SOURCE"`; in a clone, run '
            '`uv sync --extra mixed` or `pip install ".[mixed]"`'
        )


def fit(request: FitRequest) -> Fit:
    design = design_of(request.trials, request.by)  # it may refuse the trials, so it comes before the slow import

    from factory.answers.fits.mixed.fitting import fit_design

    return fit_design(design, request)
