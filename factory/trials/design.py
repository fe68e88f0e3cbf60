"""Draws a list of trials for each observer, balanced within the list as far as its length allows, and across lists.

A task's factors, such as the oddball and its position, cycle with a trial's `step`. Any run of successive steps is
therefore balanced. The steps are numbered so that the trials of a variant in one block are such a run, and so are
those of one source and variant over all the lists.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from factory.errors import BadInput
from factory.store.database import Row
from factory.trials.ordering import block_orders, possible_spacing, spaced
from factory.trials.procedure import FIRST_PRACTICE_MS, Procedure

OBSERVERS = 36  # a multiple of 12, which balances every factor of either task exactly, whatever the repeats
MAX_TRIALS = 1_000_000
_CYCLE = 12  # steps after which all factors repeat
_LOOKAHEAD = 16  # how many of a deck's next stimuli are weighed against each other


class Draw(NamedTuple):
    """One trial, before the task has made its factors of `step`."""

    list: int
    trial: int | str  # practice is p1, p2 and so on, so that it can never be taken for a real trial
    block: int  # practice has the number of the block that it precedes; the first, slow practice has 0
    duration_ms: int | None
    step: int
    stimuli: tuple[Row, ...]

    def place(self) -> Row:
        """The first columns of the trial's row."""
        columns: Row = {"list": self.list, "trial": self.trial, "block": self.block}
        if self.duration_ms:
            columns["duration_ms"] = self.duration_ms
        return columns


class _Deck:
    """Deals the stimuli of one source and variant. None comes again before all have come."""

    def __init__(self, stimuli: Sequence[Row], chance: random.Random) -> None:
        self.stimuli = stimuli
        self.chance = chance
        self.left: list[Row] = []
        self.roles: Counter[tuple[str, int]] = Counter()

    def deal(self, count: int, step: int, in_block: Counter[str], in_list: Counter[str]) -> tuple[Row, ...]:
        """Prefers what this observer has seen least, and then what has least often had this step's role."""
        role = step % 2
        dealt: list[Row] = []

        def wear(stimulus: Row) -> tuple[bool, int, int, int]:
            name = stimulus["id"]
            is_in_trial = any(other is stimulus for other in dealt)
            return is_in_trial, in_block[name], in_list[name], self.roles[name, role] - self.roles[name, 1 - role]

        for _ in range(count):
            if not self.left:
                self.left = self.chance.sample(self.stimuli, len(self.stimuli))
                self.left.sort(key=wear, reverse=True)
            nearest = range(max(0, len(self.left) - _LOOKAHEAD), len(self.left))
            stimulus = self.left.pop(min(nearest, key=lambda index: wear(self.left[index])))
            dealt.append(stimulus)
            in_block[stimulus["id"]] += 1
            in_list[stimulus["id"]] += 1
            self.roles[stimulus["id"], role] += 1
        self.chance.shuffle(dealt)
        return tuple(dealt)


@dataclass(frozen=True)
class Design:
    cells: list[list[Row]]  # the stimuli of each source and variant, sorted by variant
    repeats: int
    observers: int
    procedure: Procedure | None
    stimuli_in_trial: int

    @property
    def durations(self) -> Sequence[int | None]:
        return self.procedure.duration_ms if self.procedure else [None]

    @property
    def trials_by_source(self) -> Counter[str]:
        """In one block."""
        counts: Counter[str] = Counter()
        for cell in self.cells:
            counts[cell[0]["source"]] += self.repeats
        return counts

    @property
    def spacing(self) -> int:
        return possible_spacing(self.trials_by_source.values())

    def check_size(self, limit: int = MAX_TRIALS) -> None:
        if self.repeats < 1:
            raise BadInput(f"--repeats must be at least 1, not {self.repeats}")
        if self.observers < 1:
            raise BadInput(f"--observers must be at least 1, not {self.observers}")
        practice = self.procedure.practice if self.procedure else 0
        length = (self.repeats * len(self.cells) + practice) * len(self.durations)
        if length * self.observers > limit:
            raise BadInput(
                f"{self.observers:,} lists of {length:,} trials pass the limit of {limit:,} trials in all; "
                "lower --observers or --repeats, or pick fewer stimuli"
            )

    def draw(self, chance: random.Random) -> list[Draw]:
        """Every list's trials, practice included, in the order in which they are shown."""
        decks = [[_Deck(cell, chance) for cell in self.cells] for _ in self.durations]
        orders = block_orders(len(self.durations))
        first_step = chance.randrange(_CYCLE)
        draws: list[Draw] = []
        for index in range(self.observers):
            in_list: Counter[str] = Counter()
            blocks = []
            for which in orders[index % len(orders)]:
                step = first_step + (index + which) * self.repeats
                trials = self._deal_block(decks[which], step, in_list)
                blocks.append((self.durations[which], spaced(trials, chance)))
            draws += self._session(index + 1, blocks, chance)
        return draws

    def _deal_block(self, decks: Sequence[_Deck], step: int, in_list: Counter[str]) -> list[Row]:
        in_block: Counter[str] = Counter()
        trials = []
        for deck in decks:
            for _ in range(self.repeats):
                stimuli = deck.deal(self.stimuli_in_trial, step, in_block, in_list)
                trials.append({"source": stimuli[0]["source"], "step": step, "stimuli": stimuli})
                step += 1
        return trials

    def _session(
        self, number: int, blocks: Sequence[tuple[int | None, list[Row]]], chance: random.Random
    ) -> Iterator[Draw]:
        """Numbers the trials, and puts practice before each block."""
        practiced = 0
        tested = 0
        for block, (duration, trials) in enumerate(blocks, 1):
            rounds = [(block, duration)]
            if block == 1 and self.procedure and self.procedure.task == "oddity":
                rounds.insert(0, (0, FIRST_PRACTICE_MS))
            for practice_block, practice_ms in rounds:
                for step, stimuli in self._practice(trials, chance):
                    practiced += 1
                    yield Draw(number, f"p{practiced}", practice_block, practice_ms, step, stimuli)
            for trial in trials:
                tested += 1
                yield Draw(number, tested, block, duration, trial["step"], trial["stimuli"])

    def _practice(self, block: Sequence[Row], chance: random.Random) -> list[tuple[int, tuple[Row, ...]]]:
        """A stretch of the block's own stimuli, with factors drawn anew."""
        count = self.procedure.practice if self.procedure else 0
        first_step = chance.randrange(_CYCLE)
        steps = chance.sample(range(first_step, first_step + count), count)
        start = chance.randrange(max(1, len(block) - count + 1))
        return [(step, block[(start + offset) % len(block)]["stimuli"]) for offset, step in enumerate(steps)]


def cells_of(stimuli: Sequence[Row], chance: random.Random) -> list[list[Row]]:
    """The stimuli of each source and variant, in the order in which they get their steps."""
    by_variant: dict[str, dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row in sorted(stimuli, key=lambda row: row["id"]):
        by_variant[row["variant"]][row["source"]].append(row)
    places = {source: chance.random() for source in sorted({row["source"] for row in stimuli})}
    cells = []
    for index, (_, by_source) in enumerate(sorted(by_variant.items())):
        # Going back and forth, a source that gets an odd trial of one kind gets the other kind in the next variant.
        sources = sorted(by_source, key=places.__getitem__, reverse=index % 2 == 1)
        cells += [by_source[source] for source in sources]
    return cells
