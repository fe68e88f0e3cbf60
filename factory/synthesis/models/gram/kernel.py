"""The two products of a Gram matrix on a CPU. Features are (batch, positions, channels), and channels come in 16s."""

from torch import Tensor

from factory.synthesis.kernels.common import Floats, compiled, empty, flat
from factory.synthesis.kernels.product import COLUMNS, ROWS, multiply
from factory.synthesis.kernels.simd import LANES
from factory.synthesis.kernels.threads import in_parallel

_PART = 2048  # positions with a sum of their own: fixed, so that the number of threads changes no rounding
_RUN = 96  # positions that are multiplied while they are in the cache


def mean_products(features: Tensor) -> Tensor:
    """Fᵀ F over the number of positions. Only the blocks that reach the upper triangle are multiplied."""
    batch, positions, channels = features.shape
    parts = -(-positions // _PART)
    sums, result = empty(batch, parts, channels, channels), empty(batch, channels, channels)
    in_parallel(_upper_sums, batch * parts, flat(features), flat(sums), positions, channels)
    _mirrored_mean(sums.numpy(), positions, result.numpy())
    return result


def times(features: Tensor, matrices: Tensor) -> Tensor:
    """Each member's features times its (channels, channels) matrix."""
    batch, positions, channels = features.shape
    panels = flat(matrices.unflatten(2, (-1, LANES)).transpose(1, 2))
    result = empty(*features.shape)
    runs = batch * -(-positions // _RUN)
    in_parallel(_times, runs, flat(features), panels, flat(result), positions, channels)
    return result


@compiled
def _upper_sums(first: int, stop: int, features: Floats, sums: Floats, positions: int, channels: int) -> None:
    parts = (positions + _PART - 1) // _PART
    for item in range(first, stop):
        member, begin = item // parts, item % parts * _PART
        end = min(begin + _PART, positions)
        for start in range(begin, end, _RUN):
            at = (member * positions + start) * channels
            for column in range(0, channels, COLUMNS):
                for row in range(0, min(column + COLUMNS, channels), ROWS):
                    multiply(
                        (features, at + row, 1, channels),
                        (features, at + column, channels, LANES),
                        (sums, (item * channels + row) * channels + column, channels, LANES),
                        (channels - row, min(_RUN, end - start), channels - column),
                        start > begin,
                        (_RUN * channels + row % COLUMNS // LANES * LANES, channels),
                    )


@compiled
def _mirrored_mean(sums: Floats, positions: int, result: Floats) -> None:
    batch, parts, channels, _ = sums.shape
    for member in range(batch):
        for top in range(0, channels, LANES):
            for left in range(top, channels, LANES):
                for row in range(top, top + LANES):
                    for column in range(max(row, left), left + LANES):
                        total = 0.0
                        for part in range(parts):
                            total += sums[member, part, row, column]
                        result[member, row, column] = result[member, column, row] = total * (1 / positions)


@compiled
def _times(
    first: int, stop: int, features: Floats, panels: Floats, result: Floats, positions: int, channels: int
) -> None:
    runs = (positions + _RUN - 1) // _RUN
    for item in range(first, stop):
        member, begin = item // runs, item % runs * _RUN
        for column in range(0, channels, COLUMNS):
            for position in range(begin, min(begin + _RUN, positions), ROWS):
                at = (member * positions + position) * channels
                multiply(
                    (features, at, channels, 1),
                    (panels, (member * channels + column) * channels, LANES, channels * LANES),
                    (result, at + column, channels, LANES),
                    (positions - position, channels, channels - column),
                    False,
                    (0, 0),
                )
