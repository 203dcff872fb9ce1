"""What small steps cannot settle: a jump, and the parts of a frame that went their own way."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from acquisition.arrays.lazy import Array
from acquisition.motion.cells import Cells
from acquisition.motion.field import Field

# A cell is astray if it has this many times the usual contrast in both images, and yet is less
# alike than the second figure, while the usual cell is more alike than the third.
STRONG_CONTRAST, UNLIKE, ALIKE = 1.0, 0.3, 0.8
TEAR_PX = 2.0


def best_translation(template: Array, image: Array) -> Array:
    """(down and right, 1, 1) in whole pixels, by correlation of either sign."""
    one, other = (np.fft.rfft2(_flattened(each)) for each in (image, template))
    correlation = np.abs(np.fft.irfft2(one * other.conj(), image.shape))
    place, size = np.unravel_index(correlation.argmax(), image.shape), np.array(image.shape)
    return np.asarray((place + size // 2) % size - size // 2, float).reshape(2, 1, 1)


def _flattened(detail: Array) -> Array:
    """Cut down, so that glare and fixed edges do not outweigh the tissue."""
    values = np.nan_to_num(detail, posinf=0, neginf=0)
    limit = np.quantile(np.abs(values), 0.8)
    return np.asarray(values.clip(-limit, limit))


def unfollowed(field: Field, cells: Cells) -> Array | None:
    """The cells that the field does not bring into the reference pose, if there are any."""
    parts = [part for part in (_astray(cells), _torn(field, cells)) if part is not None]
    return np.any(parts, axis=0) if parts else None


def _torn(field: Field, cells: Cells) -> Array | None:
    """Between two nodes that move apart as their neighbors do not, the field is only a blend."""
    torn = np.zeros(field.nodes.shape[1:], bool)
    for nodes, marks in ((field.nodes, torn), (field.nodes.swapaxes(1, 2), torn.T)):
        steps = np.abs(nodes[:, 1:] - nodes[:, :-1]).max(axis=0)
        is_tear = steps[1:-1] > TEAR_PX + 2 * np.minimum(steps[:-2], steps[2:])
        marks[1:-2] |= is_tear
    if not torn.any():
        return None
    rows, cols = (
        ((np.arange(count) + 0.5) * cells.size / field.spacing).astype(int)
        for count in cells.likeness.shape
    )
    return np.asarray(torn.take(rows, axis=0, mode="clip").take(cols, axis=1, mode="clip"))


def _astray(cells: Cells) -> Array | None:
    """The cells that do not match after alignment though the rest do, if there are any."""
    is_unlike = (cells.likeness < UNLIKE) & (cells.likeness > 0)
    is_alike = cells.likeness > ALIKE
    if is_unlike.sum() < 3 or 4 * is_alike.sum() < is_alike.size:
        return None
    usual = np.sort(cells.contrast[:, is_alike])[:, is_alike.sum() // 2]
    lost = is_unlike & (cells.contrast > STRONG_CONTRAST * usual[:, None, None]).all(axis=0)
    # Glare that comes and goes upsets a cell or two, and is left out for what it is.
    company = sliding_window_view(np.pad(lost, 1), (3, 3)).sum(axis=(2, 3))
    lost &= sliding_window_view(np.pad(lost & (company >= 3), 1), (3, 3)).any(axis=(2, 3))
    return lost if lost.any() else None
