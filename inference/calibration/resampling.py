"""Carrying a cube's bands onto a model's wavelengths."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from acquisition.arrays.lazy import Array
from acquisition.cube import Wavelengths, find_bands
from acquisition.errors import InputError, name_bands

# Hemoglobin's two peaks lie 35 nm apart; a wider gap than this would smooth them away.
WIDEST_GAP_NM = 12.0


@dataclass(frozen=True, eq=False)
class Resampling:
    """`used` indexes the cube's bands that matter. `matrix` maps them to the model's, linearly."""

    used: NDArray[np.intp]
    matrix: Array | None

    @property
    def bands(self) -> int:
        """How many the model has."""
        return len(self.used if self.matrix is None else self.matrix)

    def apply(self, bands: Array) -> Array:
        """Along the first axis. NaN spreads only to the wavelengths next to it."""
        if self.matrix is None:
            return bands
        resampled = np.zeros((len(self.matrix), *bands.shape[1:]), np.float32)
        for target, source in zip(*np.nonzero(self.matrix), strict=True):
            resampled[target] += self.matrix[target, source] * bands[source]
        return resampled

    def complete_bands(self, received: Array) -> Array:
        """Which of the model's bands the `received` ones are enough for."""
        if self.matrix is None:
            return received.copy()
        return np.asarray(~self.matrix[:, ~received].any(axis=1))

    def pull_back(self, weights: Array) -> Array:
        """Weights on the model's bands, as weights on the cube's."""
        return weights if self.matrix is None else np.asarray(weights @ self.matrix)


def resampling(cube_nm: Wavelengths, model_nm: Wavelengths) -> Resampling:
    exact = find_bands(cube_nm, model_nm)
    if (exact >= 0).all() and len(set(exact)) == len(exact):
        return Resampling(exact, None)
    matrix = np.zeros((len(model_nm), len(cube_nm)), np.float32)
    for target, (nm, above) in enumerate(
        zip(model_nm, np.searchsorted(cube_nm, model_nm), strict=True)
    ):
        if exact[target] >= 0:
            matrix[target, exact[target]] = 1
        elif 0 < above < len(cube_nm):
            low, high = cube_nm[above - 1 : above + 1]
            if high - low <= WIDEST_GAP_NM:
                matrix[target, above - 1 : above + 1] = np.array([high - nm, nm - low]) / (
                    high - low
                )
    if (uncovered := ~matrix.any(axis=1)).any():
        raise InputError(
            f"The wavelengths ({name_bands(cube_nm)}) do not cover what the model needs: "
            f"{name_bands(model_nm[uncovered])} would be missing. Capture the model's range, at "
            f"most {WIDEST_GAP_NM:g} nm apart, or train a model on this one."
        )
    used = np.flatnonzero(matrix.any(axis=0))
    return Resampling(used, matrix[:, used])
