"""The smooth field that best explains the shifts of the cells."""

from functools import lru_cache

import numpy as np

from acquisition.arrays.kernels import kernel
from acquisition.arrays.lazy import Array
from acquisition.motion.cells import Cells
from acquisition.motion.field import Field

# How much a field is expected to bend from node to node: in pixels, and as a share of its length.
BEND_PX, BEND_SHARE = 0.02, 0.03
# Where no cell says anything, a step is held to about this many pixels.
LONGEST_BLIND_STEP_PX = 30.0
# No cell outweighs more than this many usual ones.
MOST_CERTAINTY = 3.0


def refined(field: Field, cells: Cells, tolerance_px: float) -> Field:
    """`cells` compare the template with an image that was warped by `field` already.

    A cell counts for less the further its shift is from the usual one, beyond `tolerance_px`, so
    that glare or a fixed patch does not drag the tissue around it.
    """
    from scipy.linalg import solveh_banded

    sizes = cells.certainty[:1] + cells.certainty[2:]
    able = np.concatenate([cells.shift, sizes])[:, sizes[0] > 0]
    if not able.size:
        return field
    usual = np.sort(able)[:, able.shape[1] // 2].copy()
    _, rows, cols = field.nodes.shape
    bending, banded = _bending(rows, cols)
    stiffness = (BEND_PX + BEND_SHARE * field.longest) ** -2
    matrix = stiffness * banded
    matrix[0] += LONGEST_BLIND_STEP_PX**-2
    pull = -stiffness * (bending @ field.nodes.T.reshape(-1, 2)).ravel()
    step = cells.size / field.spacing
    _add_cells(cells.shift, cells.certainty, usual, step, tolerance_px, rows, cols, matrix, pull)
    change = solveh_banded(matrix, pull, overwrite_ab=True, lower=True, check_finite=False)
    return field.moved(change.reshape(cols, rows, 2).T)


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
    for y in range(shift.shape[1]):
        for x in range(shift.shape[2]):
            yy, yx, xx = certainty[0, y, x], certainty[1, y, x], certainty[2, y, x]
            if yy + xx <= 0:
                continue
            trust = 1 / (1 + squared_length(apart, certainty, y, x) / (yy + xx) / tolerance**2) ** 2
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
