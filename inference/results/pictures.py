"""Pictures for people: the specimen in color, the mask over it, and the score."""

import numpy as np
from PIL import Image

from acquisition.annotations.classes import NOT_ASSESSED, TUMOR
from acquisition.annotations.masks import PALETTE
from acquisition.arrays.lazy import Array
from inference.specimen import Specimen

RED_GREEN_BLUE_NM = np.array([620, 545, 470])


def color(specimen: Specimen) -> Array:
    """(rows, cols, 3) uint8. False color, from three spread bands, if the range is not visible."""
    wavelengths = specimen.cube.wavelengths
    distance = np.abs(np.subtract.outer(RED_GREEN_BLUE_NM, wavelengths))
    bands = distance.argmin(axis=1)
    if distance.min(axis=1).max() > 40:
        bands = (np.array([0.85, 0.5, 0.15]) * len(wavelengths)).astype(int)
    distinct, channels = np.unique(bands, return_inverse=True)
    levels = gray(specimen.images(distinct))
    return np.stack([levels[channel] for channel in channels], axis=-1)


def gray(values: Array) -> Array:
    """uint8 with display gamma, scaled so that glare does not darken the rest. NaN is white."""
    sample = values[..., ::4, ::4]
    sample = sample[np.isfinite(sample)]
    top = max(float(np.quantile(sample, 0.98)) * 1.25, 1e-9) if sample.size else 1.0
    steps = np.fmax(np.fmin(values * np.float32(1023 / top), np.float32(1023)), np.float32(0))
    curve = (255 * np.linspace(0, 1, 1024) ** (1 / 2.2)).round().astype(np.uint8)
    return np.asarray(curve[steps.astype(np.uint16)])


def mask_tint(mask: Array) -> Image.Image:
    """Transparent over normal, orange and outlined over tumor, hatched where not assessed."""
    rows, cols = mask.shape
    width = max(1, cols // 500)
    tumor = np.pad(mask == TUMOR, width, "edge")
    inside = tumor[: -2 * width, width:-width] & tumor[2 * width :, width:-width]
    inside &= tumor[width:-width, : -2 * width] & tumor[width:-width, 2 * width :]
    diagonals = np.arange(rows + cols) % (8 * width) < width
    stripes = np.lib.stride_tricks.sliding_window_view(diagonals, cols)[:rows]
    marked = ((mask == TUMOR) & ~inside) | ((mask == NOT_ASSESSED) & stripes)
    layer = Image.fromarray(mask + 2 * marked.astype(np.uint8))
    colors = [(0, 0, 0, 0), (*PALETTE[TUMOR], 110), (70, 70, 70, 120), (255, 214, 102, 255)]
    layer.putpalette([level for rgba in [*colors, (190, 190, 190, 150)] for level in rgba], "RGBA")
    return layer


def overlay(picture: Array, mask: Array) -> Array:
    base = Image.fromarray(picture).convert("RGBA")
    return np.asarray(Image.alpha_composite(base, mask_tint(mask).convert("RGBA")).convert("RGB"))


def score_picture(score: Array, threshold: float) -> Array:
    """Blue below the threshold, white at it, orange above, and gray where not assessed."""
    anchors = np.array([PALETTE[0], (245, 245, 245), PALETTE[TUMOR]])
    steps = np.linspace(0, 1, 255)
    ramp = np.stack([np.interp(steps, (0, threshold, 1), part) for part in anchors.T], axis=1)
    colors = np.vstack([ramp, PALETTE[NOT_ASSESSED]]).astype(np.uint8)
    return np.asarray(colors.take(np.fmin(score * 254, 255).astype(np.uint8), axis=0))
