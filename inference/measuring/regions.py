"""Connected regions of a label image, found on runs of equal pixels (4-connected)."""

from typing import NamedTuple

import numpy as np

from acquisition.arrays.kernels import kernel
from acquisition.arrays.lazy import Array


class Runs(NamedTuple):
    """Run `i` covers flat pixels `starts[i]` to `starts[i + 1]`, within one row, and belongs to
    `region[i]`. Row `y` owns runs `first[y]` to `first[y + 1]`. The rest is per region.
    """

    starts: Array
    first: Array
    region: Array
    value: Array
    size: Array
    at_border: Array


def find_regions(labels: Array) -> Runs:
    starts, first = _find_runs(np.ascontiguousarray(labels))
    values = labels.ravel()[starts[:-1]].astype(np.int32)
    return Runs(starts, first, *_connect(starts, first, values, labels.shape[1]))


@kernel()
def touching_runs(starts: Array, first: Array, cols: int) -> Array:
    """Pairs of runs that share an edge, as an (n, 2) array."""
    pairs = np.empty((3 * len(starts), 2), np.int32)
    count = 0
    for y in range(len(first) - 1):
        for run in range(first[y] + 1, first[y + 1]):
            pairs[count, 0], pairs[count, 1] = run - 1, run
            count += 1
        above, run = first[max(y - 1, 0)], first[y]
        while y > 0 and run < first[y + 1]:
            pairs[count, 0], pairs[count, 1] = above, run
            count += 1
            lead = starts[above + 1] + cols - starts[run + 1]
            above += lead <= 0
            run += lead >= 0
    return pairs[:count]


@kernel()
def _find_runs(labels: Array) -> tuple[Array, Array]:
    rows, cols = labels.shape
    first = np.zeros(rows + 1, np.int32)
    for y in range(rows):
        row, changes = labels[y], 0
        following = row[1:]
        for x in range(cols - 1):
            changes += row[x] != following[x]
        first[y + 1] = first[y] + changes + 1
    starts = np.empty(first[rows] + 1, np.int32)
    for y in range(rows):
        row, run = labels[y], np.uint64(first[y])
        following = row[1:]
        starts[run] = y * cols
        if first[y + 1] - first[y] > 1:
            # Always writing, and advancing only at a change, avoids a mispredicted branch.
            for x in range(cols - 1):
                starts[run + np.uint64(1)] = y * cols + x + 1
                run += np.uint64(row[x] != following[x])
    starts[-1] = rows * cols
    return starts, first


@kernel(inline="always")
def _root(parent: Array, run: int) -> int:
    while parent[run] != run:
        parent[run] = parent[parent[run]]
        run = parent[run]
    return run


@kernel()
def _connect(
    starts: Array, first: Array, values: Array, cols: int
) -> tuple[Array, Array, Array, Array]:
    parent = np.arange(len(values), dtype=np.int32)
    pairs = touching_runs(starts, first, cols)
    for pair in range(len(pairs)):
        if values[pairs[pair, 0]] == values[pairs[pair, 1]]:
            one, other = _root(parent, pairs[pair, 0]), _root(parent, pairs[pair, 1])
            parent[max(one, other)] = min(one, other)
    region = np.empty(len(values), np.int32)
    value, size = np.empty(len(values), np.int32), np.zeros(len(values), np.int32)
    count = 0
    for run in range(len(values)):
        if parent[run] == run:
            region[run], value[count] = count, values[run]
            count += 1
        else:
            region[run] = region[parent[run]]
        size[region[run]] += starts[run + 1] - starts[run]
    at_border = np.zeros(count, np.bool_)
    at_border[region[: first[1]]] = at_border[region[first[-2] :]] = True
    at_border[region[first[:-1]]] = at_border[region[first[1:] - 1]] = True
    return region, value[:count], size[:count], at_border
