"""The witness: a gray patch that stays in the field for the white and for the specimen.

The patch does not change, so what it returns in a band, over what it returned in the white, is
how the light has changed. A sweep's verdict and calibration both read it here.
"""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from acquisition.arrays.lazy import Array, CubeData, thinning
from acquisition.cube import Region, Wavelengths
from acquisition.errors import InputError, name_bands
from acquisition.verdict import Finding, Level, finding

# Top, left, rows and cols, as numbers or as text.
Place = Sequence[int] | str

LEAST_PIXELS, MOST_READ_PIXELS = 16, 2500
CELLS_PER_SIDE = 3
# Dust and hot pixels are passed over, up to this share of the patch.
MOST_STRAYS = 0.1
# How far off a band's gain may be without a word, and at all.
QUIET_DOUBT, MOST_DOUBT = 0.005, 0.02
# A halogen lamp that is 500 K off changes a band by a factor of 4, and blue against red by 2.
MOST_FACTOR, MOST_COLOR_FACTOR = 5.0, 2.5
# Something even and gray that lies on the patch cannot be told from a change of the lamp.
QUIET_CHANGE = 0.1
EDGE_CONTRAST, EDGE_BLUR_PX, LEAST_REACH_PX = 0.15, 2, 32


def parse_witness(place: Place | None) -> Region | None:
    if place is None:
        return None
    words = re.findall(r"[^\s,()\[\]]+", place) if isinstance(place, str) else np.ravel(place)
    if len(words) != 4 or not all(re.fullmatch(r"[0-9]{1,9}(\.0*)?", str(word)) for word in words):
        raise InputError(
            f"`witness` {place} is not four whole numbers of pixels. Give top, left, rows, cols."
        )
    return Region(*(int(float(word)) for word in words))


def require_usable(patch: Region, frame_shape: tuple[int, int]) -> None:
    if patch.rows * patch.cols < LEAST_PIXELS:
        raise InputError(
            f"`witness` has {patch.rows} x {patch.cols} pixels, too few to measure the lamp. "
            "Give top, left, rows, cols of about 30 x 30 or more."
        )
    if not Region(0, 0, *frame_shape).contains(patch):
        raise InputError(
            f"`witness` {tuple(patch)} (top, left, rows, cols) is not inside the field of "
            f"{frame_shape[0]} rows and {frame_shape[1]} columns. Say where the gray patch lies."
        )


def footprint(patch: Region, white: CubeData, dark: CubeData, band: int) -> Region:
    """All that the patch covers, which is more than is read of it: out to its edges in the white.
    If it shows no edge, that is `patch` itself.
    """
    reach = max(LEAST_REACH_PX, patch.rows, patch.cols)
    top = max(0, patch.top - reach)
    near = band, slice(top, patch.top + patch.rows + reach)
    lit, (rows, cols) = white[near].astype(np.float32) - dark[near], patch.moved(-top, 0).window
    sides = [lit[: rows.start, cols][::-1], lit[rows.stop :, cols]]
    sides += [lit[rows, : cols.start].T[::-1][:reach], lit[rows, cols.stop :].T[:reach]]
    level = np.median(lit[rows, cols])
    edges = [np.abs(np.median(lines, axis=1) - level) > EDGE_CONTRAST * level for lines in sides]
    if not any(map(np.any, edges)):
        return patch

    def extent(is_off_it: Array) -> int:
        if is_off_it.any():
            return min(len(is_off_it), int(is_off_it.argmax()) + EDGE_BLUR_PX)
        return len(is_off_it) if len(is_off_it) < reach else 0  # It runs out of the field.

    above, below, left, right = map(extent, edges)
    return Region(
        patch.top - above, patch.left - left, patch.rows + above + below, patch.cols + left + right
    )


class Readings(NamedTuple):
    """Per band. `light` is the lamp's over what it was for the white, and `noise` and
    `unevenness` are how far off that may be, as shares of it. `strays` is the share of pixels
    that were passed over, and `highest` the count that few exceed.
    """

    light: Array
    noise: Array
    unevenness: Array
    strays: Array
    highest: Array


class Witness:
    """Reads a patch, in pixels of the frames, as their bands become available."""

    @np.errstate(all="ignore")
    def __init__(
        self, patch: Region, wavelengths: Wavelengths, white: CubeData, dark: CubeData
    ) -> None:
        require_usable(patch, (white.shape[1], white.shape[2]))
        self.patch, self._wavelengths = patch, wavelengths
        self._white, self._dark = self.cut(white), self.cut(dark)
        brightest = int(np.nan_to_num(self._white - self._dark).sum(axis=(1, 2)).argmax())
        self.footprint = footprint(patch, white, dark, brightest)
        self._readings = np.full((len(Readings._fields), len(wavelengths)), np.nan)
        self.is_read = np.zeros(len(wavelengths), bool)

    @property
    def light(self) -> Array:
        return Readings(*self._readings).light

    def cut(self, data: CubeData, bands: slice = slice(None)) -> Array:
        """The pixels that are read."""
        rows, cols = self.patch.window
        step = thinning(self.patch.rows * self.patch.cols, MOST_READ_PIXELS)
        return np.array(data[bands, rows, cols][:, ::step, ::step], np.float32, order="C")

    def read(self, bands: slice, counts: Array) -> None:
        """`counts` are `cut` from the specimen's frames of these bands."""
        self._readings[:, bands] = _measure(counts, self._white[bands], self._dark[bands])
        self.is_read[bands] = True

    def judge(self, is_clipped: Callable[[Array], Array], wanted: Array | bool = True) -> Finding:
        """Of the `wanted` bands that were read. With the level "retake", the gain is unknown."""
        bands = self.is_read & wanted
        level, message = _judge(
            Readings(*self._readings[:, bands]), self._wavelengths[bands], is_clipped
        )
        if level == "warning" and self.footprint == self.patch:
            message += " The white shows no gray patch there: it must be in the field for both."
        return finding("witness", level, message)


@np.errstate(all="ignore")
def _measure(raw: Array, white: Array, dark: Array) -> Readings:
    """From the patch's (bands, rows, cols) counts. No band's reading depends on another's."""
    now, before = raw - dark, white - dark
    ratios = now / before
    center = _quantile(ratios, 0.5)
    # From differences between neighbors, so that a covered part does not pass as noise.
    spread = _quantile(np.abs(np.diff(ratios.reshape(len(raw), -1))), 0.5) * 1.4826 / np.sqrt(2)
    tolerance = np.maximum(5 * spread, MOST_DOUBT * center)
    kept = np.abs(ratios - center[:, None, None]) <= tolerance[:, None, None]
    cell_now, cell_before, pixels = (
        _cell_sums(np.where(kept, part, 0)) for part in (now, before, 1)
    )
    light = cell_now.sum(axis=1) / cell_before.sum(axis=1)
    by_chance = 4 * spread[:, None] / np.sqrt(pixels)
    unlike = np.abs(cell_now / cell_before - light[:, None]) - by_chance
    return Readings(
        light,
        noise=2 * spread / np.sqrt(pixels.sum(axis=1)) / light,
        unevenness=np.fmax.reduce(unlike, axis=1) / light,
        strays=1 - kept.mean(axis=(1, 2)),
        highest=_quantile(np.fmax(raw, white), 0.98),
    )


def _quantile(values: Array, share: float) -> Array:
    """Per band. NaN sorts last, and NumPy sorts faster than it selects."""
    ordered = np.sort(values.reshape(len(values), -1), axis=1)
    return ordered[:, int(share * (ordered.shape[1] - 1))]


def _cell_sums(values: Array) -> Array:
    for axis in (1, 2):
        starts = np.unique(np.arange(CELLS_PER_SIDE) * values.shape[axis] // CELLS_PER_SIDE)
        values = np.add.reduceat(values, starts, axis, np.float64)
    return values.reshape(len(values), -1)


def _judge(
    read: Readings, wavelengths: Wavelengths, is_clipped: Callable[[Array], Array]
) -> tuple[Level, str]:
    uncover = "Uncover and clean it, and keep it in one place for the white and the specimen."
    enlarge = "Use a larger or a lighter patch, or more light."
    least = max(1 / MOST_FACTOR, read.light.max() / MOST_COLOR_FACTOR)
    faults = [
        (is_clipped(read.highest), "is saturated", "Use a darker patch, or retake the white."),
        (~((read.light > 0.01) & (read.noise < 0.2)), "is unlit", f"Check the lamp. {uncover}"),
        (
            (read.strays > MOST_STRAYS) | (read.unevenness > MOST_DOUBT),
            "does not look as it did in the white",
            uncover,
        ),
        (
            (read.light < least) | (read.light > MOST_FACTOR),
            "has changed more than a lamp does",
            f"{uncover} If it is the lamp, retake the white.",
        ),
        (read.noise > MOST_DOUBT, "is too noisy", enlarge),
    ]
    for bands, fault, cure in faults:
        if bands.any():
            return "retake", f"The witness {fault} at {name_bands(wavelengths[bands])}. {cure}"
    change = read.light - 1
    message = (
        f"The light has changed by {change.min():+.1%} to {change.max():+.1%} since the white, "
        "and each band is corrected for it."
    )
    doubts = [
        f"The witness is {what}, so a band may be {doubt:.1%} off. {cure}"
        for doubt, what, cure in (
            (read.noise.max(), "noisy", enlarge),
            (read.unevenness.max(), "uneven", uncover),
        )
        if doubt > QUIET_DOUBT
    ]
    if np.abs(change).max() > QUIET_CHANGE:
        doubts.append("That is much: see that nothing lies on the witness, or retake the white.")
    return "warning" if doubts else "good", " ".join([message, *doubts])
