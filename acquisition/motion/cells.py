"""How far each cell of an image lies from a template: one step of Lucas and Kanade's method.

Each cell has its own gain, of either sign, because bands differ in contrast from place to place.
"""

from typing import NamedTuple

import numpy as np

from acquisition.arrays.kernels import kernel
from acquisition.arrays.lazy import Array

MOST_CELLS_ACROSS, SMALLEST_CELL = 21, 8
# A cell that shares less of its variance with the template says nothing of the shift.
LEAST_LIKENESS = 0.25
# No cell is trusted as if it matched better than this, so that one sharp edge cannot rule a fit.
LEAST_MISFIT = 0.01
# Band-passing makes about this many neighboring samples depend on each other.
DEPENDENT_SAMPLES = 6.0
# A field can be bent to fit this many samples of anything.
FEW_SAMPLES = 100.0
# The sums lie a fixed distance apart in one array, which lets their loop vectorize.
STRIDE = 264
TT, TI, II, YY, YX, XX, YT, XT, YI, XI, COUNT, SUMS = range(12)


class Cells(NamedTuple):
    """Arrays over the (rows, cols) of cells, whose side is `size` pixels of the frame.

    `shift` (down, right) is in pixels, and `certainty` (yy, yx, xx) is the inverse of its
    covariance. `likeness` is the squared correlation. `contrast` is the RMS of the template and
    of the image. `gain` takes the first to the second. `match` is the likeness of the whole.
    """

    shift: Array
    certainty: Array
    likeness: Array
    contrast: Array
    gain: Array
    match: float
    size: int


def compare(template: Array, image: Array, binning: int) -> Cells:
    """Of two detail images, each of whose pixels is `binning` pixels of the frame."""
    side = cell_side(image.shape)
    return Cells(*_solve(cell_sums(template, image, side), side, binning), side * binning)


def cell_side(shape: tuple[int, ...]) -> int:
    return min(max(SMALLEST_CELL, round(max(shape) / MOST_CELLS_ACROSS)), STRIDE)


@kernel(inline="always")
def _slope(a: np.float32, b: np.float32, d: np.float32, e: np.float32) -> np.float32:
    """At the middle one of five samples."""
    return (d - b) * np.float32(2 / 3) - (e - a) * np.float32(1 / 12)


@kernel(fastmath={"contract"})
def _add_row(template: Array, image: Array, y: int, start: int, end: int, sums: Array) -> None:
    zero, one = np.float32(0), np.float32(1)
    a, b = template[y - 2, start:], template[y - 1, start:]
    d, e = template[y + 1, start:], template[y + 2, start:]
    row, seen = template[y, start - 2 :], image[y, start:]
    for x in range(end - start):
        t, i = row[x + 2], seen[x]
        down = _slope(a[x], b[x], d[x], e[x])
        right = _slope(row[x], row[x + 1], row[x + 3], row[x + 4])
        every = t + i + down + right
        is_known = every == every
        t, i = t if is_known else zero, i if is_known else zero
        down, right = down if is_known else zero, right if is_known else zero
        sums[TT * STRIDE + x] += t * t
        sums[TI * STRIDE + x] += t * i
        sums[II * STRIDE + x] += i * i
        sums[YY * STRIDE + x] += down * down
        sums[YX * STRIDE + x] += down * right
        sums[XX * STRIDE + x] += right * right
        sums[YT * STRIDE + x] += down * t
        sums[XT * STRIDE + x] += right * t
        sums[YI * STRIDE + x] += down * i
        sums[XI * STRIDE + x] += right * i
        sums[COUNT * STRIDE + x] += one if is_known else zero


@kernel()
def cell_sums(template: Array, image: Array, side: int) -> Array:
    """(rows, cols, sums) of the products of the template, its two slopes and the image."""
    rows, cols = image.shape
    totals = np.zeros((-(-rows // side), -(-cols // side), SUMS), np.float32)
    columns, span = np.empty(SUMS * STRIDE, np.float32), STRIDE // side * side
    for top in range(0, rows, side):
        for left in range(0, cols, span):
            start, end = max(left, 2), min(left + span, cols - 2)
            columns[:] = 0
            for y in range(max(top, 2), min(top + side, rows - 2)):
                _add_row(template, image, y, start, end, columns)
            for first in range(left, end, side):
                own = totals[top // side, first // side]
                for x in range(max(first, start) - start, min(first + side, end) - start):
                    for k in range(SUMS):
                        own[k] += columns[np.uint64(k * STRIDE + x)]
    return totals


@kernel()
def _solve(
    totals: Array, side: int, binning: int
) -> tuple[Array, Array, Array, Array, Array, float]:
    rows, cols = totals.shape[:2]
    shift, certainty = np.zeros((2, rows, cols)), np.zeros((3, rows, cols))
    likeness, contrast, gains = (
        np.zeros((rows, cols)),
        np.zeros((2, rows, cols)),
        np.zeros((rows, cols)),
    )
    matched, weights, samples = 0.0, 1e-300, 1.0
    for y in range(rows):
        for x in range(cols):
            s = totals[y, x]
            tt, ti, ii = np.float64(s[TT]), np.float64(s[TI]), np.float64(s[II])
            if not (4 * s[COUNT] >= side * side and 0 < tt * ii < np.inf):
                continue
            gain, alike = ti / tt, ti * ti / (tt * ii)
            likeness[y, x], gains[y, x] = alike, gain
            contrast[0, y, x], contrast[1, y, x] = np.sqrt(tt / s[COUNT]), np.sqrt(ii / s[COUNT])
            weight = np.sqrt(contrast[0, y, x] * contrast[1, y, x]) * s[COUNT]
            beyond_chance = 1 - (1 - alike) * (1 + DEPENDENT_SAMPLES / s[COUNT])
            matched, weights = matched + weight * beyond_chance, weights + weight
            samples += s[COUNT]
            if alike < LEAST_LIKENESS:
                continue
            # What a change of gain would explain as well is taken out of the slopes.
            yt, xt = np.float64(s[YT]), np.float64(s[XT])
            yy, yx, xx = s[YY] - yt * yt / tt, s[YX] - yt * xt / tt, s[XX] - xt * xt / tt
            down, right = yt - s[YI] / gain, xt - s[XI] / gain
            noise = (1 - alike + LEAST_MISFIT) * ii / s[COUNT] * DEPENDENT_SAMPLES
            scale = gain * gain / (noise * binning * binning)
            certainty[0, y, x], certainty[1, y, x] = scale * yy, scale * yx
            certainty[2, y, x] = scale * xx
            # A straight edge shows no shift along itself.
            slack = 0.01 * (yy + xx) + 1e-6 * tt
            yy, xx = yy + slack, xx + slack
            determinant = (yy * xx - yx * yx) / binning
            shift[0, y, x] = (xx * down - yx * right) / determinant
            shift[1, y, x] = (yy * right - yx * down) / determinant
    match = matched / weights - (1 - matched / weights) * FEW_SAMPLES / samples
    return shift, certainty, likeness, contrast, gains, match


@kernel()
def blended(template: Array, image: Array, gain: Array, side: int, share: float) -> Array:
    """The image, with this share of the template at each cell's gain where that is known."""
    out, gains = np.empty_like(image), np.empty(image.shape[1], np.float32)
    kept = np.float32(1 - share)
    for y in range(len(image)):
        if y % side == 0:
            for cell in range(gain.shape[1]):
                gains[cell * side : (cell + 1) * side] = share * gain[y // side, cell]
        old, new, row = template[y], image[y], out[y]
        for x in range(len(row)):
            mixed = kept * new[x] + gains[x] * old[x]
            row[x] = mixed if mixed == mixed else new[x]
    return out
