"""What the training tissue looks like, so that anything else can be left not assessed.

A Gaussian over log block spectra. A block is familiar if its brightness is near the training
range and its shape is within a distance that patients left out of the fit stayed inside.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
from pydantic import BaseModel, ConfigDict, PositiveFloat

from acquisition.arrays.kernels import kernel
from acquisition.arrays.lazy import Array
from acquisition.arrays.threads import in_strips
from inference.features.base import Screening, TissueAxes
from inference.measuring.blocks import BLOCK
from inference.measuring.one_pass import Measured
from inference.measuring.spectra import log_spectra
from inference.reasons import Reason

# Calibration is never better than this, so no direction is held tighter (RMS of log spectra).
TOLERANCE = 0.015
CHUNK = 1024
UNFAMILIAR = np.uint8(Reason.UNFAMILIAR)


class TissueModel(BaseModel):
    """`basis` is orthonormal: the flat spectrum (brightness), then principal shapes."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    center: list[float]
    basis: list[list[float]]
    spreads: list[PositiveFloat]
    noise: PositiveFloat
    distance_limit: PositiveFloat
    brightness_range: tuple[float, float]
    normal: list[float]

    @cached_property
    def arrays(self) -> tuple[Array, Array, Array]:
        center, basis, spreads = self.center, self.basis, self.spreads
        return np.array(center, "f4"), np.array(basis, "f4"), np.array(spreads, "f4")

    @property
    def axes(self) -> TissueAxes:
        center, basis, spreads = self.arrays
        return TissueAxes(center, basis / spreads[:, None])

    def screen(self, spectra: Array) -> Screening:
        """`spectra` is (bands, ...) reflectance."""
        coordinates, distance = self._locate(spectra.reshape(len(spectra), -1))
        low, high = self.brightness_range
        brightness = coordinates[0] / np.float32(np.sqrt(len(spectra)))
        lit = (brightness >= low) & (brightness <= high)
        shape = spectra.shape[1:]
        return Screening(
            (coordinates / self.arrays[2][:, None]).reshape(-1, *shape),
            (lit & (distance <= self.distance_limit)).reshape(shape),
            lit.reshape(shape),
            np.isfinite(distance).reshape(shape),
        )

    def apply(self, measured: Measured, known: Array | None = None) -> tuple[Measured, Screening]:
        """Screen a specimen, and mark what is unfamiliar. `known` are the bands so far.

        Pixels are held to the brightness range too: a block on the specimen's edge can pass as
        dim tissue, and its share of the plate would be called a tumor margin.
        """
        screening = self.screen(measured.spectra)
        typical = np.exp(self.center)[slice(None) if known is None else known].sum()
        least, most = np.minimum(
            typical * measured.scales[0] * np.exp(self.brightness_range), 2**31 - 1
        )
        marked = _mark(
            measured.reasons, screening.accepted(), measured.sums, np.int32(least), np.int32(most)
        )
        return replace(measured, reasons=marked), screening

    def distances(self, spectra: Array) -> Array:
        """How unlike the training tissue each of (bands, n) spectra is in shape."""
        return self._locate(np.ascontiguousarray(spectra))[1]

    def complete(self, spectra: Array, known: Array) -> Array:
        """Whole spectra from the `known` bands alone: the most likely tissue that fits them."""
        center, basis, spreads = self.arrays
        loadings = (basis * spreads[:, None]).T.astype(np.float64)
        seen = loadings[known]
        solve = np.linalg.solve(seen.T @ seen + self.noise**2 * np.eye(len(basis)), seen.T)
        logs = log_spectra(spectra.reshape(len(spectra), -1))
        filled = np.asarray((loadings @ solve).astype(np.float32) @ (logs - center[known, None]))
        filled += center[:, None]
        filled[known] = logs
        return np.asarray(np.exp(filled, out=filled)).reshape(-1, *spectra.shape[1:])

    def _locate(self, flat: Array) -> tuple[Array, Array]:
        center, basis, spreads = self.arrays
        count = flat.shape[1]
        coordinates, energy = np.empty((len(basis), count), "f4"), np.empty(count, "f4")

        def project(span: slice) -> None:
            logs = np.empty((len(flat), CHUNK), np.float32)
            for start in range(span.start, span.stop, CHUNK):
                width = min(CHUNK, span.stop - start)
                log_spectra(flat[:, start : start + width], logs[:, :width])
                _project(logs, width, center, basis, start, coordinates, energy)

        in_strips(project, count, len(flat), CHUNK)
        squares = np.square(coordinates)
        slack = np.float32(TOLERANCE**2 * len(flat))
        outside = np.maximum(energy - squares.sum(axis=0), 0) / (self.noise**2 * len(flat) + slack)
        inside = (squares[1:] / (spreads[1:, None] ** 2 + slack)).sum(axis=0)
        return coordinates, np.sqrt(inside + outside)


@kernel(fastmath={"contract"})
def _project(
    logs: Array, width: int, center: Array, basis: Array, start: int, out: Array, energy: Array
) -> None:
    totals = np.zeros((len(basis) + 1, CHUNK), np.float32)
    for band in range(len(logs)):
        values, middle, squares = logs[band], center[band], totals[len(basis)]
        for x in range(width):
            values[x] -= middle
            squares[x] += values[x] * values[x]
        for axis in range(len(basis)):
            weight, total = basis[axis, band], totals[axis]
            for x in range(width):
                total[x] += weight * values[x]
    for x in range(width):
        energy[start + x] = totals[len(basis), x]
        for axis in range(len(basis)):
            out[axis, start + x] = totals[axis, x]


@kernel()
def _mark(reasons: Array, accepted: Array, sums: Array, least: np.int32, most: np.int32) -> Array:
    marked = np.empty_like(reasons)
    row = np.empty(reasons.shape[1], np.uint8)
    for y in range(len(reasons)):
        if y % BLOCK == 0:
            for x in range(len(row)):
                row[x] = 0 if accepted[y // BLOCK, x // BLOCK] else UNFAMILIAR
        total = np.ascontiguousarray(sums[y, 0])
        for x in range(len(row)):
            in_range = (total[x] >= least) & (total[x] <= most)
            marked[y, x] = max(reasons[y, x], row[x] if in_range else UNFAMILIAR)
    return marked
