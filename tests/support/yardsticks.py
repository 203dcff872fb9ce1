"""How good a mask or a segmentation is."""

import numpy as np
from scipy import ndimage
from skimage.segmentation import find_boundaries


def errors(trained, specimens):
    """A patient's balanced error by forced choice (no score is wrong), and the unscored share."""
    masks = np.stack([forced(trained.classify(*cubes)) for *cubes, _ in specimens])
    truth = np.stack([view.truth for *_, view in specimens])
    return np.mean([np.mean(masks[truth == k] != k) for k in (0, 1)]), np.mean(
        masks[truth < 2] == 2
    )


def early_agreement(trained, raw, white, dark):
    stream, order = trained.stream(white, dark), trained.sweep_order
    for count, nm in enumerate(order):
        if count == len(order) // 4:
            early = forced(stream.peek())
        stream.push(nm, raw.data[np.searchsorted(raw.wavelengths, nm)])
    final = forced(stream.finish())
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


def served_errors(mask, truth):
    """The shares of tumor called normal, of normal called tumor, and of tissue not assessed."""
    wrong = [np.mean(mask[truth == k] == 1 - k) if (truth == k).any() else np.nan for k in (1, 0)]
    return *wrong, np.mean(mask[truth < 2] == 2)


def forced(result):
    """The mask with every score forced to a choice."""
    return np.where(np.isnan(result.score), 2, result.score >= result.threshold)
