"""Blocks of 5 x 5 pixels, and the class that a block or any other region has."""

import numpy as np

from acquisition.annotations.classes import NO_CLASS
from acquisition.annotations.ground_truth import Truth
from acquisition.arrays.lazy import Array

BLOCK = 5


def block_shape(frame_shape: tuple[int, ...]) -> tuple[int, int]:
    return -(-frame_shape[0] // BLOCK), -(-frame_shape[1] // BLOCK)


def expand_blocks(blocks: Array, frame_shape: tuple[int, ...]) -> Array:
    rows, cols = frame_shape
    return blocks.repeat(BLOCK, axis=-1)[..., :cols].repeat(BLOCK, axis=-2)[..., :rows, :]


def block_counts(chosen: Array) -> Array:
    """How many pixels of each block are true."""
    rows, cols = block_shape(chosen.shape)
    padded = np.zeros((rows * BLOCK, cols * BLOCK), np.uint8)
    padded[: chosen.shape[0], : chosen.shape[1]] = chosen
    columns = padded.reshape(rows, BLOCK, -1).sum(axis=1, dtype=np.uint8)
    return np.asarray(sum(columns[:, offset::BLOCK] for offset in range(BLOCK)))


def block_labels(truth: Truth) -> Array:
    votes = [block_counts(truth.class_map == index) for index in truth.classes.indices]
    return majority(np.array(votes), block_counts(truth.class_map == NO_CLASS))


def region_labels(truth: Truth, regions: Array, count: int) -> Array:
    """For each of the `count` regions that the image `regions` numbers."""
    slots = len(truth.classes) + 1
    slot = np.minimum(truth.class_map, slots - 1)
    votes = np.bincount((regions * slots + slot).ravel(), minlength=count * slots)
    *by_class, unlabelled = votes.reshape(count, slots).T
    return majority(np.array(by_class), unlabelled)


def majority(votes: Array, unlabelled: Array) -> Array:
    """The commonest class, from `votes` per class; none unless most of a region is labelled."""
    is_labelled = votes.sum(axis=0) > unlabelled
    return np.where(is_labelled, votes.argmax(axis=0).astype(np.uint8), NO_CLASS)
