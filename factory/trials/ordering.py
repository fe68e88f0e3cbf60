"""The order of trials within a block, and of blocks within a session."""

import random
from collections import Counter
from collections.abc import Collection, Sequence

SPACING = 2  # other trials between two of one source, as in Wallis et al. (2017)


def possible_spacing(counts: Collection[int]) -> int:
    """How many other trials can lie between all repeats of a source, up to `SPACING`.

    `counts` has the number of trials of each source.
    """
    most = max(counts)
    n_commonest = sum(1 for count in counts if count == most)
    for spacing in range(SPACING, 0, -1):
        # The commonest sources need `most - 1` rounds of `spacing + 1` trials, and then one last trial each.
        if (most - 1) * (spacing + 1) + n_commonest <= sum(counts):
            return spacing
    return 0


def spaced_order(sources: Sequence[str], rng: random.Random) -> list[int]:
    """Shuffles trials such that those of one source lie `possible_spacing` apart.

    `sources` has the source of each trial. Returns the trials' indices in their new order.
    """
    remaining = Counter(sources)
    spacing = possible_spacing(remaining.values())
    most_at_start = max(remaining.values())
    waiting = list(range(len(sources)))
    order: list[int] = []

    def is_tight(repeats: int) -> bool:
        """Whether the waiting trials are only just enough to separate so many repeats of one source."""
        return (repeats + 2) * (spacing + 1) > len(waiting)

    while waiting:
        recent = {sources[trial] for trial in order[max(0, len(order) - spacing) :]}
        allowed: Collection[str] = remaining
        # When it gets tight, the commonest sources must come whenever they may. The first test only saves time.
        if is_tight(most_at_start) and is_tight(max(remaining.values())):
            most = max(count for source, count in remaining.items() if source not in recent)
            allowed = {source for source, count in remaining.items() if count == most}

        while True:
            position = rng.randrange(len(waiting))
            source = sources[waiting[position]]
            if source in allowed and source not in recent:
                break

        order.append(waiting[position])
        # Filling the gap with the last trial is quicker than closing it up.
        waiting[position] = waiting[-1]
        waiting.pop()
        remaining[source] -= 1
        if not remaining[source]:
            del remaining[source]
    return order


def block_orders(n_blocks: int) -> list[list[int]]:
    """A balanced Latin square: each block is equally often in each position, and follows each other equally often."""
    # The first row runs 0, 1, -1, 2, -2 and so on, and each further row adds 1 to it.
    first_row = [0]
    for distance in range(1, n_blocks):
        first_row += [distance, -distance]
    first_row = first_row[:n_blocks]

    orders = []
    for shift in range(n_blocks):
        orders.append([(block + shift) % n_blocks for block in first_row])
    if n_blocks > 1 and n_blocks % 2 == 1:
        # With an odd number of blocks, the successions are balanced only together with the mirror images.
        orders += [order[::-1] for order in orders]
    return orders
