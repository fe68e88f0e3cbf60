"""Draws a list of trials for each observer, balanced within the list as far as its length allows, and across lists.

Each trial gets a number, its `step`. A task computes its factors from that by remainders, as in
`position = step % 3 + 1`. Any run of successive steps is therefore balanced. The steps are numbered so that the trials
of a variant in one block are such a run, and so are those of one source and variant over all the lists.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from factory.errors import BadInput
from factory.store.sql.database import Row
from factory.trials.deck import Deck, Seen
from factory.trials.ordering import block_orders, possible_spacing, spaced_order
from factory.trials.procedure import Procedure

MAX_TRIALS = 1_000_000
_CYCLE = 12  # after so many steps, the factors of every task repeat
OBSERVERS = 3 * _CYCLE  # the default; any multiple of the cycle balances all factors exactly, whatever the repeats

Cell = list[Row]  # the stimuli of one source and variant, which differ in their seeds


class DrawnTrial(NamedTuple):
    """One trial, before the task has computed its factors from `step`."""

    list: int
    trial: int | str  # practice is p1, p2 and so on, so that it can never be taken for a real trial
    block: int  # practice has the number of the block that it precedes; an extra first round of it has 0
    duration_ms: int | None  # None without a runner
    step: int
    stimuli: tuple[Row, ...]

    def first_columns(self) -> Row:
        """The columns with which the trial's row in trials.csv begins."""
        columns: Row = {"list": self.list, "trial": self.trial, "block": self.block}
        if self.duration_ms:
            columns["duration_ms"] = self.duration_ms
        return columns


class _Content(NamedTuple):
    """What a trial shows, before it has its position in a list."""

    step: int
    stimuli: tuple[Row, ...]


class _Block(NamedTuple):
    duration_ms: int | None
    trials: list[_Content]


@dataclass(frozen=True, kw_only=True)
class Design:
    cells: list[Cell]  # from `cells_of`
    repeats: int  # trials of each cell in each block
    observers: int
    procedure: Procedure | None  # None without a runner; there is then one block and no practice
    stimuli_per_trial: int = 1  # all from the same cell
    first_practice_ms: int | None = None  # if it is set, an extra round of practice at this duration comes first

    @property
    def durations(self) -> Sequence[int | None]:
        """Each duration gets one block."""
        return self.procedure.duration_ms if self.procedure else [None]

    @property
    def practice_trials(self) -> int:
        """The number of trials in each round of practice."""
        return self.procedure.practice if self.procedure else 0

    @property
    def trials_by_source(self) -> Counter[str]:
        """How many trials each source has in one block."""
        counts: Counter[str] = Counter()
        for cell in self.cells:
            counts[cell[0]["source"]] += self.repeats
        return counts

    @property
    def spacing(self) -> int:
        """How many other trials lie at least between two of one source."""
        return possible_spacing(self.trials_by_source.values())

    def check_size(self, limit: int = MAX_TRIALS) -> None:
        if self.repeats < 1:
            raise BadInput(f"--repeats must be at least 1, not {self.repeats}")
        if self.observers < 1:
            raise BadInput(f"--observers must be at least 1, not {self.observers}")
        block_length = self.repeats * len(self.cells) + self.practice_trials
        list_length = block_length * len(self.durations)
        if list_length * self.observers > limit:
            raise BadInput(
                f"{self.observers:,} lists of {list_length:,} trials pass the limit of {limit:,} trials in all; "
                "lower --observers or --repeats, or pick fewer stimuli"
            )

    def draw(self, rng: random.Random) -> list[DrawnTrial]:
        """Returns every list's trials, practice included, in the order in which they are shown."""
        # The decks last from one list to the next, so that the seeds are shown equally often at each duration.
        decks_by_duration = {}
        for duration in self.durations:
            decks_by_duration[duration] = [Deck(cell, rng) for cell in self.cells]
        orders = block_orders(len(self.durations))
        first_step = rng.randrange(_CYCLE)

        trials: list[DrawnTrial] = []
        for observer in range(self.observers):
            seen = Seen()
            blocks = []
            for duration_index in orders[observer % len(orders)]:
                duration = self.durations[duration_index]
                # Each cell goes on from the step at which it stopped in the previous list.
                step = first_step + (observer + duration_index) * self.repeats
                blocks.append(_Block(duration, self._draw_block(decks_by_duration[duration], step, seen, rng)))
            trials += self._numbered_with_practice(observer + 1, blocks, rng)
        return trials

    def _draw_block(self, decks: Sequence[Deck], step: int, seen: Seen, rng: random.Random) -> list[_Content]:
        seen.in_block.clear()
        trials = []
        for deck in decks:
            for _ in range(self.repeats):
                trials.append(_Content(step, deck.deal(self.stimuli_per_trial, step, seen)))
                step += 1
        sources = [trial.stimuli[0]["source"] for trial in trials]
        return [trials[index] for index in spaced_order(sources, rng)]

    def _numbered_with_practice(
        self, list_number: int, blocks: Sequence[_Block], rng: random.Random
    ) -> Iterator[DrawnTrial]:
        n_practice = 0
        n_real = 0
        for block_number, block in enumerate(blocks, 1):
            practice_rounds = [(block_number, block.duration_ms)]
            if block_number == 1 and self.first_practice_ms:
                practice_rounds.insert(0, (0, self.first_practice_ms))
            for round_number, duration_ms in practice_rounds:
                for step, stimuli in self._draw_practice(block, rng):
                    n_practice += 1
                    yield DrawnTrial(list_number, f"p{n_practice}", round_number, duration_ms, step, stimuli)
            for step, stimuli in block.trials:
                n_real += 1
                yield DrawnTrial(list_number, n_real, block_number, block.duration_ms, step, stimuli)

    def _draw_practice(self, block: _Block, rng: random.Random) -> list[_Content]:
        """Takes a stretch of the block's own stimuli, and draws new steps for them, so that their factors differ."""
        count = self.practice_trials
        first_step = rng.randrange(_CYCLE)
        steps = rng.sample(range(first_step, first_step + count), count)
        start = rng.randrange(max(1, len(block.trials) - count + 1))
        practice = []
        for position, step in enumerate(steps, start):
            real_trial = block.trials[position % len(block.trials)]
            practice.append(_Content(step, real_trial.stimuli))
        return practice


def cells_of(stimuli: Sequence[Row], rng: random.Random) -> list[Cell]:
    """Groups the stimuli by variant and source, in the order in which the cells get their steps."""
    cells_by_variant: dict[str, dict[str, Cell]] = defaultdict(lambda: defaultdict(list))
    for row in sorted(stimuli, key=lambda row: row["id"]):
        cells_by_variant[row["variant"]][row["source"]].append(row)
    source_order = sorted({row["source"] for row in stimuli})
    source_order.sort(key=lambda source: rng.random())

    cells = []
    for variant in sorted(cells_by_variant):
        by_source = cells_by_variant[variant]
        cells += [by_source[source] for source in source_order if source in by_source]
        # By going back and forth, a source with a trial too many of one kind gets the other kind in the next variant.
        source_order.reverse()
    return cells
