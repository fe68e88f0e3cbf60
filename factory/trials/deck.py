"""Chooses which seed of a source and variant each trial shows."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from factory.store.sql.database import Row

_LOOKAHEAD = 16  # how many of a deck's next stimuli are weighed against each other


@dataclass
class Seen:
    """How often one observer has been dealt each stimulus, by its id."""

    in_list: Counter[str] = field(default_factory=Counter)
    in_block: Counter[str] = field(default_factory=Counter)


class Deck:
    """Deals the stimuli of one source and variant like cards: none comes again before all have come."""

    def __init__(self, stimuli: Sequence[Row], rng: random.Random) -> None:
        self._stimuli = stimuli
        self._rng = rng
        self._pile: list[Row] = []  # it is dealt from its end
        self._uses_in_role: Counter[tuple[str, int]] = Counter()

    def deal(self, count: int, step: int, seen: Seen) -> tuple[Row, ...]:
        """Returns `count` different stimuli for one trial, and adds them to `seen`.

        It prefers those that this observer has seen least. A stimulus has one role on even steps and another on odd
        ones, such as being the oddball or not, so it next prefers those that have least often had this step's role.
        """
        role = step % 2
        other_role = 1 - role
        dealt: list[Row] = []

        def overuse(stimulus: Row) -> tuple[bool, int, int, int]:
            """The stimulus for which this is least is the best one to deal."""
            stimulus_id = stimulus["id"]
            is_in_this_trial = any(other is stimulus for other in dealt)
            excess_in_role = self._uses_in_role[stimulus_id, role] - self._uses_in_role[stimulus_id, other_role]
            return is_in_this_trial, seen.in_block[stimulus_id], seen.in_list[stimulus_id], excess_in_role

        for _ in range(count):
            if not self._pile:
                self._pile = self._rng.sample(self._stimuli, len(self._stimuli))
                self._pile.sort(key=overuse, reverse=True)
            next_positions = range(len(self._pile))[-_LOOKAHEAD:]
            best = min(next_positions, key=lambda position: overuse(self._pile[position]))
            stimulus = self._pile.pop(best)
            dealt.append(stimulus)
            seen.in_block[stimulus["id"]] += 1
            seen.in_list[stimulus["id"]] += 1
            self._uses_in_role[stimulus["id"], role] += 1
        self._rng.shuffle(dealt)
        return tuple(dealt)
