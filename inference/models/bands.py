"""Which wavelengths tell the most, for short sweeps and for the order of a full one."""

import numpy as np
from numpy.typing import NDArray

from acquisition.arrays.lazy import Array
from inference.models.screening import TissueModel


def most_informative(
    tissue: TissueModel, count: int, contrast: Array | None = None
) -> NDArray[np.intp]:
    """Band indices, best first. Each is the one that most shrinks what is still unknown of a
    block's tissue coordinates, half of the weight going to the direction `contrast`, if given.
    """
    _, basis, spreads = tissue.arrays
    loadings = (basis * spreads[:, None]).T.astype(np.float64)
    unknown = np.eye(len(basis))
    importance = np.eye(len(basis)) / len(basis)
    if contrast is not None and contrast.any():
        importance += np.outer(contrast, contrast) / (contrast @ contrast)
    chosen: list[int] = []
    for _ in range(count):
        gains = loadings @ unknown
        variances = (gains * loadings).sum(axis=1) + tissue.noise**2
        benefit = ((gains @ importance) * gains).sum(axis=1) / variances
        benefit[chosen] = -np.inf
        chosen.append(best := int(benefit.argmax()))
        unknown -= np.outer(gains[best], gains[best]) / variances[best]
    return np.array(chosen)


def sweep_order(tissue: TissueModel) -> NDArray[np.intp]:
    """The most informative eighth of the bands, the next eighth, then the rest.

    The passes go up, down and up again, so that the filter never jumps back across its range.
    """
    bands = len(tissue.center)
    eighth = max(min(bands, 6), bands // 8)
    best = most_informative(tissue, min(bands, 2 * eighth))
    rest = np.setdiff1d(np.arange(bands), best)
    return np.concatenate([np.sort(best[:eighth]), np.sort(best[eighth:])[::-1], rest])
