"""SLIC superpixels (Achanta et al. 2012) on one channel, row by row."""

from typing import NamedTuple

import numpy as np

from acquisition.arrays.kernels import kernel
from acquisition.arrays.lazy import Array, thinning
from acquisition.arrays.threads import in_strips
from inference.measuring.regions import Runs, find_regions, touching_runs

COMPACTNESS = 0.04
ITERATIONS = 10
# Centers are placed on a thinned image with this many samples across a superpixel.
SAMPLES_ACROSS = 6
SMALLEST_FRAGMENT = 0.1
# Superpixels at least this wide get their outlines from every second pixel.
HALVED_FROM = 24
OUTSIDE = -0.25


class Segments(NamedTuple):
    """Run `i` covers flat pixels `starts[i]` to `starts[i + 1]`, in superpixel `labels[i]`."""

    starts: Array
    labels: Array
    shape: tuple[int, ...]

    def image(self, per_superpixel: Array | None = None) -> Array:
        """The labels, counted from 0, or (..., superpixels) values, at every pixel."""
        per_run = self.labels if per_superpixel is None else per_superpixel[..., self.labels]
        images = np.empty((*per_run.shape[:-1], *self.shape), per_run.dtype)
        for index in np.ndindex(per_run.shape[:-1]):
            _paint(self.starts, np.ascontiguousarray(per_run[index]), images[index].ravel())
        return images


def guide_image(values: Array, valid: Array) -> Array:
    """`values` on 0 to 1 between robust percentiles, so that glare cannot flatten the contrast."""
    step = thinning(values.size, 20_000)
    sample = values[::step, ::step][valid[::step, ::step]]
    low, high = np.percentile(sample, (0.5, 99.5)) if len(sample) else (0, 1)
    guide = np.empty(values.shape, np.float32)
    _rescale(values, valid, np.float32(low), np.float32(1 / (high - low or 1)), guide)
    return guide


def slic(values: Array, valid: Array, count: int, compactness: float = COMPACTNESS) -> Segments:
    """About `count` connected regions, which follow the image and the edge of `valid`."""
    step = 2 if values.size >= count * HALVED_FROM**2 else 1
    guide = guide_image(values[::step, ::step], valid[::step, ::step])
    runs, labels = _cluster(guide, count, compactness)
    enlarged = _enlarge(runs.starts, runs.first, labels[runs.region], step, *values.shape)
    return Segments(*enlarged, values.shape)


def _cluster(guide: Array, count: int, compactness: float) -> tuple[Runs, Array]:
    """The connected fragments of the clusters, and the superpixel that each ends up in."""
    rows, cols = guide.shape
    spacing = max(1.0, (rows * cols / count) ** 0.5)
    down = min(rows, count, max(1, round(rows / spacing)))
    across = min(cols, max(1, round(count / down)))
    reach = np.array([rows / down, cols / across])
    y, x = np.meshgrid(
        (np.arange(down) + 0.5) * reach[0] - 0.5,
        (np.arange(across) + 0.5) * reach[1] - 0.5,
        indexing="ij",
    )
    value = guide[y.round().astype(int), x.round().astype(int)]
    centers = np.stack([y.ravel(), x.ravel(), value.ravel()], axis=1)

    stride = max(1, int(reach.min() / SAMPLES_ACROSS))
    thinned = np.ascontiguousarray(guide[::stride, ::stride])
    labels = np.empty(thinned.shape, np.int32)
    centers[:, :2] /= stride
    for _ in range(ITERATIONS - 1):
        _assign_all(thinned, centers, reach / stride, compactness, labels)
        _move_centers(thinned, labels, centers)
    centers[:, :2] *= stride
    labels = np.empty(guide.shape, np.int32)
    _assign_all(guide, centers, reach, compactness, labels)

    runs = find_regions(labels)
    merged = _merge_fragments(
        guide.ravel(),
        runs.starts,
        runs.region,
        runs.value,
        runs.size,
        touching_runs(runs.starts, runs.first, cols),
        SMALLEST_FRAGMENT * reach.prod(),
        len(centers),
    )
    return runs, merged


def _assign_all(
    guide: Array, centers: Array, reach: Array, compactness: float, labels: Array
) -> None:
    weight = np.float32(compactness**2 / reach.prod())
    order, y = np.argsort(centers[:, 0], kind="stable"), np.arange(len(guide))
    heights = centers[order, 0]
    spans = np.array(
        [heights.searchsorted(y - reach[0]), heights.searchsorted(y + reach[0], "right")]
    )
    in_strips(
        lambda rows: _assign(
            guide, centers, order, spans, reach[1], weight, rows.start, rows.stop, labels
        ),
        *guide.shape,
    )


@kernel()
def _rescale(values: Array, valid: Array, low: np.float32, gain: np.float32, guide: Array) -> None:
    for y in range(len(guide)):
        for x in range(guide.shape[1]):
            level = min(max((values[y, x] - low) * gain, np.float32(0)), np.float32(1))
            guide[y, x] = level if valid[y, x] else np.float32(OUTSIDE)


@kernel()
def _assign(
    guide: Array,
    centers: Array,
    order: Array,
    spans: Array,
    reach: float,
    weight: np.float32,
    top: int,
    end: int,
    labels: Array,
) -> None:
    """Label each pixel of some rows with the nearest center in reach, or -1.

    The centers within reach of row `y` are `order[spans[0, y] : spans[1, y]]`.
    """
    cols = guide.shape[1]
    # Windows of whole vectors, on padded rows, leave no scalar remainder to loop over.
    width = (int(2 * reach) + 8) // 8 * 8
    row, nearest = np.zeros(cols + width, np.float32), np.empty(cols + width, np.float32)
    label = np.empty(cols + width, np.int32)
    positions = np.arange(cols + width).astype(np.float32)
    for y in range(top, end):
        for x in range(cols):
            row[x] = guide[y, x]
        nearest[:], label[:] = np.inf, -1
        for center in order[spans[0, y] : spans[1, y]]:
            cx, value = np.float32(centers[center, 1]), np.float32(centers[center, 2])
            vertical = weight * np.float32(y - centers[center, 0]) ** 2
            left = np.uint64(max(0, int(cx + 1) - width // 2))
            for offset in range(np.uint64(width)):
                at = left + offset
                across, contrast = positions[at] - cx, row[at] - value
                distance = contrast * contrast + weight * across * across + vertical
                closer = distance < nearest[at]
                label[at] = np.int32(center) if closer else label[at]
                nearest[at] = distance if closer else nearest[at]
        for x in range(cols):
            labels[y, x] = label[x]


@kernel()
def _move_centers(guide: Array, labels: Array, centers: Array) -> None:
    totals = np.zeros((len(centers) + 1, 4))  # The extra row takes the label -1.
    for y in range(len(guide)):
        for x in range(guide.shape[1]):
            slot = np.uint64(labels[y, x] + 1)
            totals[slot, 0] += y
            totals[slot, 1] += x
            totals[slot, 2] += guide[y, x]
            totals[slot, 3] += 1
    for center in range(len(centers)):
        for axis in range(3 if totals[center + 1, 3] else 0):
            centers[center, axis] = totals[center + 1, axis] / totals[center + 1, 3]


@kernel()
def _merge_fragments(
    guide: Array,
    starts: Array,
    region: Array,
    label: Array,
    size: Array,
    touching: Array,
    smallest: float,
    clusters: int,
) -> Array:
    """A new label per region: each small stray fragment joins its most similar neighbor."""
    mean = np.zeros(len(size))
    for run in range(len(region)):
        middle = (starts[run] + starts[run + 1]) // 2
        mean[region[run]] += guide[middle] * (starts[run + 1] - starts[run]) / size[region[run]]
    largest = np.zeros(clusters + 1, np.int32)  # The extra one takes the label -1.
    for fragment in range(len(size)):
        largest[label[fragment]] = max(largest[label[fragment]], size[fragment])
    merged = np.full(len(size), -1, np.int32)
    count = 0
    for fragment in range(len(size)):
        if size[fragment] >= min(smallest, largest[label[fragment]]):
            merged[fragment] = count
            count += 1

    open_pairs = len(touching)
    choice, gap = merged.copy(), np.full(len(size), np.inf)
    while open_pairs:
        pairs, open_pairs = touching[:open_pairs], 0
        for pair in range(len(pairs)):
            one, other = region[pairs[pair, 0]], region[pairs[pair, 1]]
            if merged[one] >= 0:
                one, other = other, one
            if merged[one] >= 0 or one == other:
                continue
            if merged[other] < 0:
                pairs[open_pairs, 0], pairs[open_pairs, 1] = pairs[pair, 0], pairs[pair, 1]
                open_pairs += 1
            elif abs(mean[one] - mean[other]) < gap[one]:
                choice[one], gap[one] = merged[other], abs(mean[one] - mean[other])
        merged[:] = choice
    return merged


@kernel()
def _enlarge(
    starts: Array, first: Array, labels: Array, step: int, rows: int, cols: int
) -> tuple[Array, Array]:
    """Runs of an image that is `step` times as large, with equal neighbors joined."""
    small_cols = starts[first[1]]
    large_starts = np.empty(step * len(labels) + 1, np.int32)
    large_labels = np.empty(step * len(labels), np.int32)
    count = 0
    for y in range(rows):
        source, previous = y // step, -1
        for run in range(first[source], first[source + 1]):
            large_starts[count] = y * cols + step * (starts[run] - source * small_cols)
            large_labels[count] = labels[run]
            count += labels[run] != previous
            previous = labels[run]
    large_starts[count] = rows * cols
    return large_starts[: count + 1], large_labels[:count]


@kernel()
def _paint(starts: Array, per_run: Array, flat: Array) -> None:
    for run in range(len(per_run)):
        value = per_run[run]
        for pixel in range(np.uint64(starts[run]), np.uint64(starts[run + 1])):
            flat[pixel] = value
