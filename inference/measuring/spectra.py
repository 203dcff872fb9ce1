"""Arithmetic on spectra that screening and features share."""

import numpy as np

from acquisition.arrays.lazy import Array

DARKEST = np.float32(0.002)


def log_spectra(spectra: Array, out: Array | None = None) -> Array:
    floored = np.maximum(spectra, DARKEST, out=out)
    return np.asarray(np.log(floored, out=floored))


def principal_axes(covariance: Array, count: int) -> tuple[Array, Array]:
    """The top variances and their axes as rows, each with its largest entry positive."""
    variances, axes = np.linalg.eigh(covariance)
    axes = axes.T[::-1][:count]
    signs = np.sign(axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)])
    return variances[::-1][:count], axes * signs[:, None]
