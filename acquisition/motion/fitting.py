"""The smooth field that best explains the shifts of the cells."""

from functools import lru_cache

import numpy as np

from acquisition.arrays.kernels import kernel
from acquisition.arrays.lazy import Array
from acquisition.motion.cells import Cells
from acquisition.motion.field import Field

# How much a field is expected to bend from node to node: in pixels, and as a share of how much it
# varies. A specimen that only slides stays rigid.
BEND_PX, BEND_SHARE = 0.02, 0.08
# Where no cell says anything, a step is held to about this many pixels.
LONGEST_BLIND_STEP_PX = 30.0
# No cell outweighs more than this many usual ones.
MOST_CERTAINTY = 3.0
SURROUNDING_CELLS = 3


def refined(field: Field, cells: Cells, tolerance_px: float) -> Field:
    """`cells` compare the template with an image that was warped by `field` already.

    A cell counts for less the further its shift is from both the usual one and those around it,
    beyond `tolerance_px`. Glare or a small fixed patch so does not drag the tissue around it,
    while a large part of the field can move on its own.
    """
    from scipy.linalg.lapack import dpbsv

    sizes = cells.certainty[:1] + cells.certainty[2:]
    able = np.concatenate([cells.shift, sizes])[:, sizes[0] > 0]
    if not able.size:
        return field
    usual = np.sort(able)[:, able.shape[1] // 2].copy()
    _, rows, cols = field.nodes.shape
    bending, banded = _bending(rows, cols)
    stiffness = (BEND_PX + BEND_SHARE * np.ptp(field.nodes, axis=(1, 2)).max()) ** -2
    matrix = stiffness * banded
    matrix[0] += LONGEST_BLIND_STEP_PX**-2
    pull = -stiffness * (bending @ field.nodes.T.reshape(-1, 2)).ravel()
    step = cells.size / field.spacing
    _add_cells(cells.shift, cells.certainty, usual, step, tolerance_px, rows, cols, matrix, pull)
    _, change, has_failed = dpbsv(matrix, pull, lower=True, overwrite_ab=True)
    return field if has_failed else field.moved(change.reshape(cols, rows, 2).T)


@lru_cache(8)
def _bending(rows: int, cols: int) -> tuple[Array, Array]:
    """A thin plate's energy over nodes taken column by column; and for both axes, as LAPACK's
    lower bands.
    """
    down, across = np.eye(rows), np.eye(cols)
    bends = np.vstack(
        [
            np.kron(np.diff(across, 2, axis=0), down),
            np.kron(across, np.diff(down, 2, axis=0)),
            np.kron(np.diff(across, axis=0), np.diff(down, axis=0)) * np.sqrt(2),
        ]
    )
    energy = bends.T @ bends
    both = np.kron(energy, np.eye(2))
    offsets = range(min(max(4 * rows + 1, 2 * rows + 4), len(both)))
    return energy, np.asfortranarray([np.pad(both.diagonal(k), (0, k)) for k in offsets])


@kernel(inline="always")
def squared_length(shift: Array, certainty: Array, y: int, x: int) -> float:
    """A cell's shift in units of its own standard error."""
    down, right = shift[0, y, x], shift[1, y, x]
    yy, yx, xx = certainty[0, y, x], certainty[1, y, x], certainty[2, y, x]
    return float(yy * down * down + 2 * yx * down * right + xx * right * right)


@kernel()
def _less_surroundings(shift: Array, certainty: Array) -> Array:
    """Each shift less the mean of those around it that are known."""
    rows, cols = shift.shape[1:]
    sums, out = np.zeros((3, rows + 1, cols + 1)), shift.copy()
    for y in range(rows):
        for x in range(cols):
            for k in range(3):
                own = shift[k, y, x] if k < 2 else np.sign(certainty[0, y, x])
                sums[k, y + 1, x + 1] = own + sums[k, y, x + 1] + sums[k, y + 1, x] - sums[k, y, x]
    for y in range(rows):
        top, end = max(y - SURROUNDING_CELLS, 0), min(y + SURROUNDING_CELLS + 1, rows)
        for x in range(cols):
            left, right = max(x - SURROUNDING_CELLS, 0), min(x + SURROUNDING_CELLS + 1, cols)
            count = (
                sums[2, end, right] - sums[2, top, right] - sums[2, end, left] + sums[2, top, left]
            )
            for k in range(2):
                total = sums[k, end, right] - sums[k, top, right] - sums[k, end, left]
                out[k, y, x] -= (total + sums[k, top, left]) / max(count, 1)
    return out


@kernel()
def _add_cells(
    shift: Array,
    certainty: Array,
    usual: Array,
    step: float,
    tolerance: float,
    rows: int,
    cols: int,
    matrix: Array,
    pull: Array,
) -> None:
    """Adds the cells to the normal equations. They lie `step` nodes apart, and `usual` is the
    median of their shifts and of their certainty.
    """
    apart, most = shift - usual[:2].reshape(2, 1, 1), MOST_CERTAINTY * usual[2]
    alone = _less_surroundings(shift, certainty)
    for y in range(shift.shape[1]):
        for x in range(shift.shape[2]):
            yy, yx, xx = certainty[0, y, x], certainty[1, y, x], certainty[2, y, x]
            if yy + xx <= 0:
                continue
            off = min(
                squared_length(apart, certainty, y, x), squared_length(alone, certainty, y, x)
            )
            trust = 1 / (1 + off / (yy + xx) / tolerance**2) ** 2
            trust *= min(1.0, most / (yy + xx))
            row, col = min(int((y + 0.5) * step), rows - 2), min(int((x + 0.5) * step), cols - 2)
            low, far = (y + 0.5) * step - row, (x + 0.5) * step - col
            first = 2 * (col * rows + row)
            nodes = (first, first + 2, first + 2 * rows, first + 2 * rows + 2)
            shares = ((1 - low) * (1 - far), low * (1 - far), (1 - low) * far, low * far)
            for one in range(4):
                at, weight = nodes[one], trust * shares[one]
                pull[at] += weight * (yy * shift[0, y, x] + yx * shift[1, y, x])
                pull[at + 1] += weight * (yx * shift[0, y, x] + xx * shift[1, y, x])
                for other in range(one, 4):
                    gap, both = nodes[other] - at, weight * shares[other]
                    matrix[gap, at] += both * yy
                    matrix[gap, at + 1] += both * xx
                    matrix[gap + 1, at] += both * yx
                    if gap:
                        matrix[gap - 1, at + 1] += both * yx
