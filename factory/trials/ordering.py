"""The order of trials within a block, and of blocks within a session."""

import random
from collections import Counter
from collections.abc import Collection, Sequence

from factory.store.database import Row

SPACING = 2  # other trials between two of one source, as in Wallis et al. (2017)


def possible_spacing(counts: Collection[int]) -> int:
    """How many other trials can lie between all repeats of a source, up to `SPACING`. `counts` has one for each."""
    most = max(counts)
    commonest_sources = sum(count == most for count in counts)
    for spacing in range(SPACING, 0, -1):
        # The commonest sources need `most - 1` rounds of `spacing + 1` trials, and then one last trial each.
        if (most - 1) * (spacing + 1) + commonest_sources <= sum(counts):
            return spacing
    return 0


def spaced(trials: Sequence[Row], chance: random.Random) -> list[Row]:
    """A random order, with the possible spacing between the repeats of a source."""
    left = Counter(trial["source"] for trial in trials)
    spacing = possible_spacing(left.values())
    most = max(left.values())
    waiting = list(trials)
    order: list[Row] = []

    def only_just_fits(repeats: int) -> bool:
        return (repeats + 2) * (spacing + 1) > len(waiting)

    while waiting:
        recent = {trial["source"] for trial in order[max(0, len(order) - spacing) :]}
        allowed: Collection[str] = left
        # Then the commonest sources must go whenever they may. `most`, an upper bound, mostly spares the counting.
        if only_just_fits(most) and only_just_fits(max(left.values())):
            urgent = max(count for source, count in left.items() if source not in recent)
            allowed = {source for source, count in left.items() if count == urgent}
        while True:
            index = chance.randrange(len(waiting))
            source = waiting[index]["source"]
            if source in allowed and source not in recent:
                break
        waiting[index], waiting[-1] = waiting[-1], waiting[index]  # taking the last is quick
        order.append(waiting.pop())
        left[source] -= 1
        if not left[source]:
            del left[source]
    return order


def block_orders(count: int) -> list[list[int]]:
    """A balanced Latin square: each block is equally often in each place, and follows each other equally often."""
    first = [(place + 1) // 2 if place % 2 else -(place // 2) for place in range(count)]
    orders = [[(block + shift) % count for block in first] for shift in range(count)]
    if count > 1 and count % 2:
        orders += [order[::-1] for order in orders]
    return orders
