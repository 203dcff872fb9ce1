"""Ground truth at the size of blocks."""

import numpy as np

from acquisition.annotations.masks import NORMAL, NOT_ASSESSED, TUMOR
from acquisition.arrays.lazy import Array
from inference.measuring.one_pass import BLOCK, block_shape


def block_counts(chosen: Array) -> Array:
    """How many pixels of each block are true."""
    rows, cols = block_shape(chosen.shape)
    padded = np.zeros((rows * BLOCK, cols * BLOCK), np.uint8)
    padded[: chosen.shape[0], : chosen.shape[1]] = chosen
    columns = padded.reshape(rows, BLOCK, -1).sum(axis=1, dtype=np.uint8)
    return np.asarray(sum(columns[:, offset::BLOCK] for offset in range(BLOCK)))


def block_labels(truth: Array) -> Array:
    """The commoner class of each block; none where most of it is unlabelled."""
    normal, tumor, unlabelled = (block_counts(truth == k) for k in (NORMAL, TUMOR, NOT_ASSESSED))
    return np.where(normal + tumor > unlabelled, tumor > normal, NOT_ASSESSED).astype(np.uint8)
