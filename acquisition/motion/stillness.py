"""Whether the shifts of the cells show motion, or only that bands differ."""

import numpy as np

from acquisition.arrays.kernels import kernel
from acquisition.arrays.lazy import Array
from acquisition.motion.cells import Cells
from acquisition.motion.fitting import squared_length

PARAMETERS = 6
# Still cubes, simulated and real, reach an F ratio of 7.
LEAST_F_RATIO = 15.0
# The bands of real, still cubes lie nearly this far apart, through their cameras' optics.
LEAST_JUMP_PX, LEAST_CREEP_PX = 0.25, 0.5
# No cell counts as further off than this many times the mean.
FARTHEST = 1.5
# Part of the field has moved alone if this share of the cells went this far, this surely.
LOCAL_SHARE, LOCAL_PX, LOCAL_SCORE = 0.03, 0.5, 5.0


def has_jumped(cells: Cells) -> bool:
    """From one band to the next."""
    length, ratio = common_shift(cells.shift, cells.certainty)
    if length > LEAST_JUMP_PX and ratio > LEAST_F_RATIO:
        return True
    return share_that_jumped(cells.shift, cells.certainty, LOCAL_PX, LOCAL_SCORE) > LOCAL_SHARE


def has_crept(drift: Array, certainty: Array) -> bool:
    """`drift` is the sum of the cells' shifts since the first band."""
    length, ratio = common_shift(drift, certainty)
    return length > LEAST_CREEP_PX and ratio > LEAST_F_RATIO


def was_on_its_way(drift: Array, certainty: Array) -> bool:
    """Once the next band has moved, less proof is needed that the one before it had begun to."""
    length, ratio = common_shift(drift, certainty)
    return length > LEAST_CREEP_PX / 5 and ratio > LEAST_F_RATIO / 3


@kernel()
def share_that_jumped(shift: Array, certainty: Array, least_px: float, least_score: float) -> float:
    """Of the cells that can tell, those that moved this far, and by this many standard errors."""
    jumped, able = 0, 0
    for y in range(shift.shape[1]):
        for x in range(shift.shape[2]):
            total = certainty[0, y, x] + certainty[2, y, x]
            score = squared_length(shift, certainty, y, x)
            able += total > 0
            jumped += score > max(least_score**2, total / 2 * least_px**2)
    return max(jumped - 2, 0) / max(able, 1)


@kernel()
def common_shift(shift: Array, certainty: Array) -> tuple[float, float]:
    """The RMS length of the affine motion that the cells share, and the F ratio by which it
    exceeds their scatter about it. Unlike bands make each cell err in a direction of its own.
    """
    rows, cols = shift.shape[1:]
    normal, pull, basis = np.zeros((PARAMETERS, PARAMETERS)), np.zeros(PARAMETERS), np.ones(3)
    total, weights, able, lengths = 0.0, 0.0, 0, 0.0
    for y in range(rows):
        for x in range(cols):
            size = certainty[0, y, x] + certainty[2, y, x]
            if size > 0:
                lengths += np.sqrt(max(squared_length(shift, certainty, y, x), 0) / size)
                able += 1
    limit = FARTHEST * lengths / max(able, 1)
    for y in range(rows):
        for x in range(cols):
            size = certainty[0, y, x] + certainty[2, y, x]
            if size <= 0:
                continue
            # Certainty counts by its root, as much of a cell's error is not noise.
            yy, yx, xx = (
                certainty[0, y, x] / size,
                certainty[1, y, x] / size,
                certainty[2, y, x] / size,
            )
            length = np.sqrt(max(squared_length(shift, certainty, y, x), 1e-30) / size)
            cut, weight = min(1.0, limit / length), np.sqrt(size)
            down, right = cut * shift[0, y, x], cut * shift[1, y, x]
            total, weights = total + weight * (cut * length) ** 2, weights + weight / 2
            basis[1], basis[2] = (y + 0.5) / rows - 0.5, (x + 0.5) / cols - 0.5
            for i in range(3):
                pull[i] += weight * basis[i] * (yy * down + yx * right)
                pull[i + 3] += weight * basis[i] * (yx * down + xx * right)
                for j in range(3):
                    both = weight * basis[i] * basis[j]
                    normal[i, j] += both * yy
                    normal[i + 3, j] += both * yx
                    normal[i, j + 3] += both * yx
                    normal[i + 3, j + 3] += both * xx
    if able < PARAMETERS:
        return 0.0, 0.0
    explained = 0.0
    for i in range(PARAMETERS):  # Elimination, as numba's own solver would load SciPy.
        pivot = normal[i, i] + 1e-6 * weights
        explained += pull[i] ** 2 / pivot
        for j in range(i + 1, PARAMETERS):
            factor = normal[j, i] / pivot
            pull[j] -= factor * pull[i]
            for k in range(PARAMETERS):
                normal[j, k] -= factor * normal[i, k]
    scatter = max(total - explained, 1e-12) / (2 * able - PARAMETERS)
    return np.sqrt(explained / weights), explained / PARAMETERS / scatter
