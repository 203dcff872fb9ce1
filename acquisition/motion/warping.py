"""Resampling an image by a field, a row at a time: first down the columns, then along the row.

The cubic through four samples blurs no shift more than another, to third order. Linear
interpolation would blur each band by its own amount, which shows in the spectra at every edge.

Rows are short, so these kernels use unsigned indices and no slices, whose upkeep would double
their time.
"""

from typing import Any

import numpy as np

from acquisition.arrays.kernels import kernel
from acquisition.arrays.lazy import Array
from acquisition.motion.field import Warp

FUSED = {"contract"}
DOWN, RIGHT = 0, 1
# The four samples are the one at the whole part of the shift, one before it and two after.
BEFORE, AFTER = 1, 2
# The row of nodes above a row of pixels, and how far it is on the way to the next.
Between = tuple[int, np.float32]


def warped(image: Array, warp: Warp, is_highest: bool = False) -> Array:
    """float32, NaN where the source is outside the image or has a NaN among its 4 x 4 samples.

    With `is_highest`, the highest number among them takes the place of the cubic.
    """
    out = np.empty(image.shape, np.float32)
    if is_highest:
        image = np.fmax(image, -np.inf, dtype=np.float32)
    _warp_image(np.ascontiguousarray(image, np.float32), *warp, is_highest, out)
    return out


@kernel(inline="always")
def scratch_for(warp: Warp) -> tuple[Array, Array]:
    """For the whole parts of each piece's shifts, and for a row between the two passes."""
    cols = warp.lines.shape[2]
    wholes = np.empty((2, -(-cols // warp.piece)), np.intp)
    return wholes, np.zeros(cols + 2 * (warp.reach + AFTER), np.float32)


@kernel(inline="always")
def between_nodes(warp: Warp, y: int) -> Between:
    place = (y + 0.5) / warp.spacing
    node = min(int(place), warp.lines.shape[1] - 2)
    return node, np.float32(place - node)


@kernel(inline="always")
def _shift(lines: Array, axis: int, between: Between, x: Any) -> Any:
    node, share = np.uint64(between[0]), between[1]
    above = lines[axis, node, np.uint64(x)]
    return above + share * (lines[axis, node + np.uint64(1), np.uint64(x)] - above)


@kernel(inline="always")
def is_outside(lines: Array, between: Between, y: int, x: int, height: int) -> Any:
    row, col = y + _shift(lines, DOWN, between, x), x + _shift(lines, RIGHT, between, x)
    return (row < -0.5) | (row > height - 0.5) | (col < -0.5) | (col > lines.shape[2] - 0.5)


@kernel()
def plan_row(lines: Array, piece: int, between: Between, wholes: Array) -> tuple[int, int]:
    """Fills `wholes`, and gives the least and the most of those that go down."""
    least, most = 2**31, -(2**31)
    for at in range(wholes.shape[1]):
        middle = min(at * piece + piece // 2, lines.shape[2] - 1)
        down = int(np.floor(_shift(lines, DOWN, between, middle)))
        wholes[DOWN, at], wholes[RIGHT, at] = down, np.floor(_shift(lines, RIGHT, between, middle))
        least, most = min(least, down), max(most, down)
    return least, most


@kernel(inline="always")
def _blend(a: Any, b: Any, c: Any, d: Any, t: Any, is_highest: bool) -> Any:
    """The cubic through four samples, at `t` of the way from `b` to `c`."""
    if is_highest:
        return max(max(a, b), max(c, d))
    rise = c - b
    bend, next_bend = rise - (b - a), (d - c) - rise
    curve = (np.float32(2) - t) * bend + (np.float32(1) + t) * next_bend
    return b + t * (rise + (t * np.float32(1 / 6) - np.float32(1 / 6)) * curve)


@kernel(inline="always")
def _end_of_run(wholes: Array, axis: int, start: int) -> int:
    end = start + 1
    while end < wholes.shape[1] and wholes[axis, end] == wholes[axis, start]:
        end += 1
    return end


@kernel(inline="always")
def place_of(row: int, height: int, held: int) -> Any:
    """In a ring that holds this many rows of an image. Its edges repeat."""
    return np.uint32(min(max(row, 0), height - 1)) % np.uint32(held)


@kernel(fastmath=FUSED)
def warp_row(
    rows: Array,
    height: int,
    warp: Warp,
    y: int,
    wholes: Array,
    line: Array,
    is_highest: bool,
    out: Array,
) -> None:
    """`rows` is the image, or a ring of its rows. `plan_row` has filled `wholes`."""
    lines, _, piece, reach = warp
    cols, margin, held, between = len(out), reach + AFTER, len(rows), between_nodes(warp, y)
    one, two, three, start = np.uint64(1), np.uint64(2), np.uint64(3), 0
    while start < wholes.shape[1]:
        whole, end = wholes[DOWN, start], _end_of_run(wholes, DOWN, start)
        a, b = place_of(y + whole - 1, height, held), place_of(y + whole, height, held)
        c, d = place_of(y + whole + 1, height, held), place_of(y + whole + 2, height, held)
        for x in range(np.uint64(start * piece), np.uint64(min(end * piece, cols))):
            t = _shift(lines, DOWN, between, x) - np.float32(whole)
            value = _blend(rows[a, x], rows[b, x], rows[c, x], rows[d, x], t, is_highest)
            line[x + np.uint64(margin)] = value
        start = end
    for side in range(margin):
        line[side], line[margin + cols + side] = line[margin], line[margin + cols - 1]
    start = 0
    while start < wholes.shape[1]:
        whole, end = wholes[RIGHT, start], _end_of_run(wholes, RIGHT, start)
        for x in range(np.uint64(start * piece), np.uint64(min(end * piece, cols))):
            t = _shift(lines, RIGHT, between, x) - np.float32(whole)
            at = x + np.uint64(margin + whole - BEFORE)
            out[x] = _blend(
                line[at], line[at + one], line[at + two], line[at + three], t, is_highest
            )
        start = end
    rim = min(reach, cols) if reach <= y < height - reach else cols
    for side in range(rim):
        if is_outside(lines, between, y, side, height):
            out[side] = np.nan
        if rim < cols and is_outside(lines, between, y, cols - 1 - side, height):
            out[cols - 1 - side] = np.nan


@kernel()
def _warp_image(
    image: Array, lines: Array, spacing: float, piece: int, reach: int, is_highest: bool, out: Array
) -> None:
    warp = Warp(lines, spacing, piece, reach)
    wholes, line = scratch_for(warp)
    for y in range(len(image)):
        plan_row(lines, piece, between_nodes(warp, y), wholes)
        warp_row(image, len(image), warp, y, wholes, line, is_highest, out[y])
