"""Pictures for people: the specimen in color, the mask over it, and the score."""

import io

import numpy as np
from imagecodecs import PNG, png_encode
from PIL import Image, ImageDraw, ImageFont, PngImagePlugin

from acquisition.annotations.masks import NOT_ASSESSED, PALETTE, TUMOR, png_text
from acquisition.arrays.lazy import Array
from acquisition.cube import SIMULATED_NOTICE, Cube
from inference.calibration.formula import calibrate
from inference.calibration.references import recorded_references

RED_GREEN_BLUE_NM = np.array([620, 545, 470])
SMALLEST_STAMPED_SIDE = 160
PNG_HEADER_BYTES = 33


def reflectance_of(
    cube: Cube, bands: Array, white: Cube | None, dark: Cube | None, line_scan: bool = False
) -> Array:
    """A few bands as float32, calibrated if they are raw."""
    part = cube.take(bands)
    if part.info.kind in ("white", "dark") or recorded_references(part, white, dark)[0] is None:
        return np.asarray(part.data, np.float32)
    return np.asarray(calibrate(part, white, dark, line_scan=line_scan).data)


def color(
    cube: Cube, white: Cube | None = None, dark: Cube | None = None, line_scan: bool = False
) -> Array:
    """(rows, cols, 3) uint8. False color, from three spread bands, if the range is not visible."""
    distance = np.abs(np.subtract.outer(RED_GREEN_BLUE_NM, cube.wavelengths))
    bands = distance.argmin(axis=1)
    if distance.min(axis=1).max() > 40:
        bands = (np.array([0.85, 0.5, 0.15]) * len(cube.wavelengths)).astype(int)
    distinct, channels = np.unique(bands, return_inverse=True)
    levels = gray(reflectance_of(cube, distinct, white, dark, line_scan))
    return np.stack([levels[channel] for channel in channels], axis=-1)


def gray(values: Array) -> Array:
    """uint8 with display gamma, scaled so that glare does not darken the rest. NaN is white."""
    sample = values[..., ::4, ::4]
    sample = sample[np.isfinite(sample)]
    top = max(float(np.quantile(sample, 0.98)) * 1.25, 1e-9) if sample.size else 1.0
    steps = np.fmax(np.fmin(values * np.float32(1023 / top), np.float32(1023)), np.float32(0))
    curve = (255 * np.linspace(0, 1, 1024) ** (1 / 2.2)).round().astype(np.uint8)
    return np.asarray(curve[steps.astype(np.uint16)])


def mask_layer(mask: Array) -> Image.Image:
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
    return np.asarray(Image.alpha_composite(base, mask_layer(mask).convert("RGBA")).convert("RGB"))


def score_picture(score: Array, threshold: float) -> Array:
    """Blue below the threshold, white at it, orange above, and gray where not assessed."""
    anchors = np.array([PALETTE[0], (245, 245, 245), PALETTE[TUMOR]])
    steps = np.linspace(0, 1, 255)
    ramp = np.stack([np.interp(steps, (0, threshold, 1), part) for part in anchors.T], axis=1)
    colors = np.vstack([ramp, PALETTE[NOT_ASSESSED]]).astype(np.uint8)
    return np.asarray(colors.take(np.fmin(score * 254, 255).astype(np.uint8), axis=0))


def as_png(picture: Array, simulated: bool, provisional: bool = False) -> bytes:
    """A PNG of the same size. Warnings go into its text, and onto it where they fit."""
    image = Image.fromarray(picture)
    warnings = [SIMULATED_NOTICE] * simulated + ["PROVISIONAL"] * provisional
    if warnings and image.width >= SMALLEST_STAMPED_SIDE:
        draw, size = ImageDraw.Draw(image := image.copy()), max(10, image.width // 55)
        font, text = ImageFont.load_default(size), ", ".join(warnings)
        _, _, right, bottom = draw.textbbox((size // 2, size // 3), text, font)
        draw.rectangle((0, 0, right + size // 2, bottom + size // 2), "black")
        draw.text((size // 2, size // 3), text, "white", font)
    # Three times as fast as Pillow on noisy pictures, and half the size, but it writes no text.
    png = png_encode(np.asarray(image), level=1, filter=PNG.FILTER.SUB, strategy=PNG.STRATEGY.RLE)
    content = io.BytesIO()
    content.write(png[:PNG_HEADER_BYTES])
    for name, chunk, _ in png_text(simulated, provisional).chunks:
        PngImagePlugin.putchunk(content, name, chunk)
    return content.getvalue() + png[PNG_HEADER_BYTES:]
