"""The two products that a Gram loss needs. Features are (batch, positions, channels), and channels come in 16s.

Neither has a gradient of its own.
"""

from torch import Tensor

from factory.synthesis.kernels.toolkit.arrays import Floats, ceil_divide, flat, new_tensor
from factory.synthesis.kernels.toolkit.compiler import compiled
from factory.synthesis.kernels.toolkit.product import COLUMNS, NO_PREFETCH, ROWS, Matrix, Prefetch, Remaining, multiply
from factory.synthesis.kernels.toolkit.simd import LANES
from factory.synthesis.kernels.toolkit.threads import in_parallel

# A part of this many positions has a sum of its own. It is fixed, so that the number of threads changes no rounding.
_PART = 2048
# A run of this many positions stays in the cache while it is multiplied.
_RUN = 96


def gram_matrix(features: Tensor) -> Tensor:
    """Equals `models.gram.matrices.plain_gram_matrix`. Only the blocks that reach the upper triangle are multiplied."""
    batch, positions, channels = features.shape
    parts = ceil_divide(positions, _PART)
    sums = new_tensor(batch, parts, channels, channels)
    in_parallel(_sum_upper_triangles, batch * parts, flat(features), flat(sums), positions, channels)
    result = new_tensor(batch, channels, channels)
    _average_and_mirror(sums.numpy(), positions, result.numpy())
    return result


def product(features: Tensor, matrices: Tensor) -> Tensor:
    """Equals `models.gram.matrices.plain_product`."""
    batch, positions, channels = features.shape
    # A panel is 16 columns of a matrix, from top to bottom.
    panels = flat(matrices.unflatten(2, (-1, LANES)).transpose(1, 2))
    result = new_tensor(*features.shape)
    runs = batch * ceil_divide(positions, _RUN)
    in_parallel(_multiply_runs, runs, flat(features), panels, flat(result), positions, channels)
    return result


@compiled
def _sum_upper_triangles(first: int, stop: int, features: Floats, sums: Floats, positions: int, channels: int) -> None:
    parts_per_member = ceil_divide(positions, _PART)
    for part in range(first, stop):
        member = part // parts_per_member
        part_start = part % parts_per_member * _PART
        part_end = min(part_start + _PART, positions)
        for run_start in range(part_start, part_end, _RUN):
            run_length = min(_RUN, part_end - run_start)
            offset = (member * positions + run_start) * channels
            for column in range(0, channels, COLUMNS):
                for row in range(0, min(column + COLUMNS, channels), ROWS):
                    next_run = _RUN * channels + row % COLUMNS // LANES * LANES
                    multiply(
                        left=Matrix(features, offset + row, 1, channels),
                        right=Matrix(features, offset + column, channels, LANES),
                        product=Matrix(sums, (part * channels + row) * channels + column, channels, LANES),
                        remaining=Remaining(channels - row, run_length, channels - column),
                        accumulate=run_start > part_start,
                        prefetch=Prefetch(next_run, channels),
                    )


@compiled
def _average_and_mirror(sums: Floats, positions: int, result: Floats) -> None:
    """It goes through the upper triangle in squares, so that the mirrored writes stay in the cache."""
    batch, parts, channels, _ = sums.shape
    for member in range(batch):
        for top in range(0, channels, LANES):
            for left in range(top, channels, LANES):
                for row in range(top, top + LANES):
                    for column in range(max(row, left), left + LANES):
                        total = 0.0
                        for part in range(parts):
                            total += sums[member, part, row, column]
                        mean = total * (1 / positions)
                        result[member, row, column] = mean
                        result[member, column, row] = mean


@compiled
def _multiply_runs(
    first: int, stop: int, features: Floats, panels: Floats, result: Floats, positions: int, channels: int
) -> None:
    runs_per_member = ceil_divide(positions, _RUN)
    for run in range(first, stop):
        member = run // runs_per_member
        run_start = run % runs_per_member * _RUN
        run_end = min(run_start + _RUN, positions)
        for column in range(0, channels, COLUMNS):
            for position in range(run_start, run_end, ROWS):
                offset = (member * positions + position) * channels
                multiply(
                    left=Matrix(features, offset, channels, 1),
                    right=Matrix(panels, (member * channels + column) * channels, LANES, channels * LANES),
                    product=Matrix(result, offset + column, channels, LANES),
                    remaining=Remaining(positions - position, channels, channels - column),
                    accumulate=False,
                    prefetch=NO_PREFETCH,
                )
