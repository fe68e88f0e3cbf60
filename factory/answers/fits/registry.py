"""The models that `--fit` can name.

To add one, give it a folder beside `mixed/`, with a function that takes a `FitRequest` and returns a `Fit`, and list it
below. `results` then writes its tables and passes on its remarks. Its figures go into `figures/`, and are named in
`_draw_figures` of `results.py`. Import a slow or optional library only once the fit is asked for, as `mixed` does.
"""

from factory.answers.fits.fit import FitMethod
from factory.answers.fits.mixed import method as mixed

FITS = {
    "mixed": FitMethod(mixed.check_installed, mixed.fit),
}
