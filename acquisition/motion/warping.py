"""Resampling an image by a field, a row at a time: first down the columns, then along the row.

The cubic through four samples blurs no shift more than another, to third order. Linear
interpolation would blur each band by its own amount, which shows in the spectra at every edge.
"""

from typing import Any, NamedTuple

import numpy as np

from acquisition.arrays.kernels import kernel
from acquisition.arrays.lazy import Array
from acquisition.motion.field import Warp

FUSED = {"contract"}
# The four samples are the one at the whole part of the shift, one before it and two after.
BEFORE, AFTER = 1, 2


class RowPlan(NamedTuple):
    """A row's shifts down and right, their whole parts for each piece, and room to work in."""

    down: Array
    right: Array
    whole: Array
    between: Array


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
def new_plan(warp: Warp) -> RowPlan:
    cols = warp.lines.shape[2]
    return RowPlan(
        np.empty(cols, np.float32),
        np.empty(cols, np.float32),
        np.empty((2, -(-cols // warp.piece)), np.intp),
        np.zeros(cols + 2 * (warp.reach + AFTER), np.float32),
    )


@kernel(fastmath=FUSED)
def plan_row(warp: Warp, y: int, plan: RowPlan) -> tuple[int, int]:
    """Gives the first and the last row that it will read, which may lie outside the image."""
    place = (y + 0.5) / warp.spacing
    node = min(int(place), warp.lines.shape[1] - 2)
    share = np.float32(place - node)
    for axis, shifts in enumerate((plan.down, plan.right)):
        above, below = warp.lines[axis, node], warp.lines[axis, node + 1]
        for x in range(len(shifts)):
            shifts[x] = above[x] + share * (below[x] - above[x])
        for piece in range(plan.whole.shape[1]):
            middle = min(piece * warp.piece + warp.piece // 2, len(shifts) - 1)
            plan.whole[axis, piece] = np.floor(shifts[middle])
    return y + plan.whole[0].min() - BEFORE, y + plan.whole[0].max() + AFTER


@kernel(inline="always")
def is_outside(plan: RowPlan, y: int, x: int, height: int) -> bool:
    row, col = y + plan.down[x] + 0.5, x + plan.right[x] + 0.5
    return bool(row < 0 or row > height or col < 0 or col > len(plan.right))


@kernel(inline="always")
def _cubic(a: Any, b: Any, c: Any, d: Any, t: Any) -> Any:
    """Through four samples, at `t` of the way from `b` to `c`."""
    one, sixth = np.float32(1), np.float32(1 / 6)
    rise = c - b
    bend, next_bend = rise - (b - a), (d - c) - rise
    curve = (bend + bend + next_bend + t * (next_bend - bend)) * sixth
    return b + t * (rise + (t - one) * curve)


@kernel(fastmath=FUSED)
def _blend(
    a: Array, b: Array, c: Array, d: Array, shifts: Array, whole: int, is_highest: bool, out: Array
) -> None:
    if is_highest:
        for x in range(len(out)):
            out[x] = max(max(a[x], b[x]), max(c[x], d[x]))
    else:
        for x in range(len(out)):
            out[x] = _cubic(a[x], b[x], c[x], d[x], shifts[x] - np.float32(whole))


@kernel(inline="always")
def _end_of_run(whole: Array, start: int) -> int:
    end = start + 1
    while end < len(whole) and whole[end] == whole[start]:
        end += 1
    return end


@kernel()
def warp_row(
    rows: Array, height: int, warp: Warp, y: int, plan: RowPlan, is_highest: bool, out: Array
) -> None:
    """`rows` is the image, or a ring that holds its row `n` at `n % len(rows)`. Edges repeat."""
    cols, margin, last, held = len(out), warp.reach + AFTER, height - 1, len(rows)
    between, piece = plan.between[margin : margin + cols], 0
    while piece < plan.whole.shape[1]:
        whole, end = plan.whole[0, piece], _end_of_run(plan.whole[0], piece)
        run, piece = slice(piece * warp.piece, end * warp.piece), end
        a, b = (
            rows[min(max(y + whole - 1, 0), last) % held],
            rows[min(max(y + whole, 0), last) % held],
        )
        c = rows[min(max(y + whole + 1, 0), last) % held]
        d = rows[min(max(y + whole + 2, 0), last) % held]
        _blend(a[run], b[run], c[run], d[run], plan.down[run], whole, is_highest, between[run])
    line, piece = plan.between, 0
    line[:margin], line[margin + cols :] = between[0], between[-1]
    while piece < plan.whole.shape[1]:
        whole, end = plan.whole[1, piece], _end_of_run(plan.whole[1], piece)
        at = margin + piece * warp.piece + whole
        run, piece = slice(piece * warp.piece, end * warp.piece), end
        a, b, c, d = line[at - 1 :], line[at:], line[at + 1 :], line[at + 2 :]
        _blend(a, b, c, d, plan.right[run], whole, is_highest, out[run])
    rim = min(warp.reach, cols) if warp.reach <= y < height - warp.reach else cols
    for x in range(rim):
        if is_outside(plan, y, x, height):
            out[x] = np.nan
        if rim < cols and is_outside(plan, y, cols - 1 - x, height):
            out[cols - 1 - x] = np.nan


@kernel()
def _warp_image(
    image: Array, lines: Array, spacing: float, piece: int, reach: int, is_highest: bool, out: Array
) -> None:
    warp = Warp(lines, spacing, piece, reach)
    plan = new_plan(warp)
    for y in range(len(image)):
        plan_row(warp, y, plan)
        warp_row(image, len(image), warp, y, plan, is_highest, out[y])
