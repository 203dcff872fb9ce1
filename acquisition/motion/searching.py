"""What small steps cannot settle: a jump, and the parts of a frame that went their own way."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from acquisition.arrays.lazy import Array
from acquisition.motion.cells import Cells

# A cell is astray if it has this many times the usual contrast in both images, and yet is less
# alike than the second figure, while the usual cell is more alike than the third.
STRONG_CONTRAST, UNLIKE, ALIKE = 1.0, 0.3, 0.8


def best_translation(template: Array, image: Array) -> Array:
    """(down and right, 1, 1) in whole pixels, by correlation of either sign."""
    # The square root keeps glare and fixed edges from outweighing the tissue.
    one, other = (
        np.fft.rfft2(np.nan_to_num(np.sign(each) * np.sqrt(np.abs(each)), posinf=0, neginf=0))
        for each in (image, template)
    )
    correlation = np.abs(np.fft.irfft2(one * other.conj(), image.shape))
    place, size = np.unravel_index(correlation.argmax(), image.shape), np.array(image.shape)
    return np.asarray((place + size // 2) % size - size // 2, float).reshape(2, 1, 1)


def astray(cells: Cells) -> Array | None:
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
