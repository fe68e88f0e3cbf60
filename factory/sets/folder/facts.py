"""What a set records of itself in `stimulus-factory.json`: its display, its background and its selection."""

from dataclasses import asdict
from pathlib import Path

from factory.catalog import view
from factory.sets.display.curves import Display, Srgb
from factory.sets.selection.rule import Rule
from factory.sets.treatment import Treatment
from factory.store.folders import read_marker, update_marker
from factory.store.sql.database import Row


def note_facts_of_set(
    folder: Path, rule: Rule, treatment: Treatment, *, is_linear: bool, background_light: float | None
) -> None:
    """`is_linear` says whether all masters were made with `linear: true`."""
    background_level = None
    if background_light is not None:
        background_level = float(treatment.display.levels_for(background_light))
    update_marker(
        folder,
        display=asdict(treatment.monitor or Display()),
        is_srgb=treatment.monitor is None,
        is_linear=is_linear,
        has_aperture=treatment.aperture,
        background=background_level,
        selection={"where": rule.where, "best": rule.best, "by": rule.by, "per": rule.per, "balance": rule.balance},
    )


def correction_of_set(folder: Path) -> Display:
    """The curve by which `pick` encoded the masters' values. In a set with the default options, it changes nothing."""
    facts = read_marker(folder)
    return _correction(facts, is_linear=facts.get("is_linear", False))


def correction_of_row(folder: Path, row: Row) -> Display:
    """The curve by which `pick` encoded one row's master. It can differ within a set where some variants are linear."""
    return _correction(read_marker(folder), is_linear=view.is_linear(row["params"]))


def _correction(facts: Row, *, is_linear: bool) -> Display:
    if is_linear and facts.get("is_srgb"):
        return Srgb()
    return Display(**facts.get("display", {}))


def background_of(folder: Path) -> float | None:
    """The gray level, from 0 to 1, around a set's window or at an equated set's mean light. Other sets have none."""
    return read_marker(folder).get("background")


def has_aperture(folder: Path) -> bool:
    return bool(read_marker(folder).get("has_aperture"))


def was_picked_with_checksums(folder: Path) -> bool:
    """Release 0.1.0 wrote no checksums. Its sets can be told by their not recording a display either."""
    return "display" in read_marker(folder)
