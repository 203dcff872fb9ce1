"""How good a mask or a segmentation is."""

import numpy as np
from scipy import ndimage
from skimage.segmentation import find_boundaries


def errors(trained, specimens):
    """A patient's balanced error, with not assessed as wrong, and the share not assessed."""
    masks = np.stack([trained.classify(*cubes).mask for *cubes, _ in specimens])
    truth = np.stack([view.truth for *_, view in specimens])
    return np.mean([np.mean(masks[truth == k] != k) for k in (0, 1)]), np.mean(
        masks[truth < 2] == 2
    )


def early_agreement(trained, raw, white, dark):
    stream, order = trained.stream(white, dark), trained.sweep_order
    for count, nm in enumerate(order):
        if count == len(order) // 4:
            early = stream.peek().mask
        stream.push(nm, raw.data[np.searchsorted(raw.wavelengths, nm)])
    final = stream.finish().mask
    return np.mean((early == final)[final != 2])


def quality(labels, truth):
    """Boundary recall within two pixels, achievable accuracy, and the number of superpixels."""
    near = ndimage.maximum_filter(find_boundaries(labels), 5)
    votes = np.bincount((labels * 3 + truth).ravel(), minlength=3 * (labels.max() + 1)).reshape(
        -1, 3
    )
    return near[find_boundaries(truth)].mean(), votes.max(axis=1).sum() / truth.size, len(votes)


def dice(mask, truth):
    return 2 * np.sum((mask == 1) & (truth == 1)) / (np.sum(mask == 1) + np.sum(truth == 1))
