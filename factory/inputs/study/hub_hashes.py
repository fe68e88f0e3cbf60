"""Recalls the hashes of the downloaded weights that an output has used, so that its ids need no download."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

from factory.errors import BadInput, Damaged
from factory.store.records import tables
from factory.store.schema import INPUTS, RECIPE
from factory.store.sql.database import Database, Row
from factory.store.storage.base import Store
from factory.synthesis.registry import stored_setting

_HUB_STAMP = "hub"  # tells the record of a downloaded file from those of sources, in the log `inputs`


def hub_record(name: str, sha256: str) -> Row:
    """Returns the row of the log `inputs` for a file that is downloaded from the hub."""
    return dict.fromkeys(INPUTS.columns) | {"name": name, "stamp": _HUB_STAMP, "sha256": sha256, "checks": "[]"}


class HubHashes:
    def __init__(self, output: Store | None, records: Sequence[Row]) -> None:
        """`records` are the output's log `inputs`. `output` is None if nothing has been written there yet."""
        self._output = output
        self._recorded = {record["name"]: record["sha256"] for record in records if record["stamp"] == _HUB_STAMP}

    def get(self, name: str) -> str | None:
        if name in self._recorded:
            return self._recorded[name]
        return self._in_catalog.get(name)

    @cached_property
    def _in_catalog(self) -> dict[str, str]:
        """The rows of stimuli have the hashes too, in case the log is lost. Reading them takes longer."""
        if self._output is None:
            return {}
        try:
            return tables.read(self._output, _hashes_in_rows)
        except Damaged:  # whoever reads the rows next reports the damage, or repairs it
            return {}


def _hashes_in_rows(database: Database) -> dict[str, str]:
    tables.load_failures(database)
    columns = ", ".join(RECIPE)
    recipes = database.rows(f"""
        FROM (SELECT DISTINCT {columns} FROM made UNION SELECT DISTINCT {columns} FROM unmade)
        WHERE weights_sha256 IS NOT NULL ORDER BY weights_sha256""")
    hashes: dict[str, str] = {}
    for recipe in recipes:
        with suppress(BadInput):  # a later release may have stored a setting that this one does not know
            files = stored_setting(recipe["model"], recipe["params"]).files()
            for file, sha256 in zip(files, recipe["weights_sha256"].split("+"), strict=False):
                if file.repository and not file.given:
                    hashes.setdefault(file.name, sha256)
    return hashes
