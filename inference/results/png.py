"""Pictures as PNG, with their warnings."""

import zlib

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from acquisition.annotations.masks import WARNING_KEY, warning_of
from acquisition.arrays.lazy import Array

SMALLEST_STAMPED_SIDE = 160
PNG_HEADER_BYTES = 33


def as_png(picture: Array, simulated: bool, provisional: bool = False) -> bytes:
    """A PNG of the same size. Warnings go into its text, and onto it where they fit."""
    from imagecodecs import PNG, png_encode

    image = Image.fromarray(picture)
    warning = warning_of(simulated, provisional)
    if warning and image.width >= SMALLEST_STAMPED_SIDE:
        draw, size = ImageDraw.Draw(image := image.copy()), max(10, image.width // 55)
        font = ImageFont.load_default(size)
        _, _, right, bottom = draw.textbbox((size // 2, size // 3), warning, font)
        draw.rectangle((0, 0, right + size // 2, bottom + size // 2), "black")
        draw.text((size // 2, size // 3), warning, "white", font)
    # Quicker and smaller than Pillow's on noisy pictures, but it writes no text.
    png = png_encode(np.asarray(image), level=1, filter=PNG.FILTER.SUB, strategy=PNG.STRATEGY.RLE)
    text = _text_chunk(WARNING_KEY, warning) if warning else b""
    return bytes(png[:PNG_HEADER_BYTES]) + text + bytes(png[PNG_HEADER_BYTES:])


def _text_chunk(key: str, text: str) -> bytes:
    body = f"{key}\0{text}".encode("latin-1")
    chunk = b"tEXt" + body
    return len(body).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4)
