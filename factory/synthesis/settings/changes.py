"""The changes that several models share. Models are at different revisions, so each names its own."""

from factory.synthesis.settings.base import Change

CLEANER_SOURCES = Change(2, "objects are cut out more cleanly, and an RGB picture's own color profile is applied")
REFINED_RECIPE = Change(
    2, "by default the descent keeps the histogram", defaults_before={"recipe": "paper"}, added=("recipe",)
)


def fewer_iterations(before: int) -> Change:
    return Change(2, "by default it takes fewer iterations", defaults_before={"iterations": before})


def stricter_checks(revision: int) -> Change:
    return Change(
        revision,
        "loss_before_matching is measured before any matching, a plain miss is a failure, match: contrast holds after "
        "clipping, and a gray picture's own profile is applied",
    )


def gaussian_continuum(revision: int) -> Change:
    return Change(
        revision,
        "all levels of naturalness have one contrast, at which their noise does not clip",
        defaults_before={"naturalness": 1.0},
        added=("naturalness",),
    )
