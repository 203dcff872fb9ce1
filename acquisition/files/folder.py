"""A folder with one gray image per wavelength, and single images."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image

from acquisition.cube import MAX_PIXELS, Wavelengths
from acquisition.errors import InputError
from acquisition.files.stored import ReadOptions, Stored, arranged
from acquisition.files.wavelengths import from_band_names, in_nanometers
from acquisition.lazy import Array

IMAGE_SUFFIXES = (".png", ".tif", ".tiff", ".pgm", ".bmp")
PHOTOMETRIC_TAG, WHITE_IS_ZERO = 262, 0
NUMBER = r"\d+(?:\.\d+)?"


def read(path: Path, options: ReadOptions) -> Stored:
    files = [
        file
        for file in path.iterdir()
        if file.suffix.lower() in IMAGE_SUFFIXES and not file.name.startswith(".")
    ]
    if not files:
        raise InputError(
            f"The folder holds no {', '.join(IMAGE_SUFFIXES)} images. Name a cube file in it."
        )
    series: dict[str, list[Path]] = {}
    for file in files:
        series.setdefault(re.sub(NUMBER, "#", file.stem.lower()), []).append(file)
    # Images with no number in their name, such as a preview, are no bands.
    numbered = {pattern: members for pattern, members in series.items() if "#" in pattern}
    if len(numbered) != 1:
        raise InputError(
            f"Its images are named in {len(numbered)} numbered series ({', '.join(series)}). "
            "Keep one series per folder, named like band_550nm.png."
        )
    files = sorted(next(iter(numbered.values())), key=_numbers)
    first = _frame(files[0])

    def read_frames(slices: tuple[slice, ...]) -> Array:
        frames = {file: _frame(file) for file in files[slices[0]]}
        for file, frame in frames.items():
            if (frame.shape, frame.dtype) != (first.shape, first.dtype):
                raise InputError(
                    f"{file.name} is {frame.shape} {frame.dtype}, but {files[0].name} is "
                    f"{first.shape} {first.dtype}. Export all bands alike."
                )
        return np.stack([frame[slices[1:]] for frame in frames.values()])

    data = arranged((len(files), *first.shape), first.dtype, "byx", read_frames)
    why_not = "Its file names do not end in wavelengths, as band_550nm.png does"
    return Stored(data, _wavelengths(files), why_no_wavelengths=why_not)


def read_frame(path: Path, options: ReadOptions) -> Stored:
    return Stored(_frame(path)[None], from_band_names([path.stem]))


@contextmanager
def open_image(path: Path) -> Iterator[Image.Image]:
    too_big = InputError(
        f"{path.name} would expand to over {MAX_PIXELS:,} pixels, as a compression bomb does. "
        "If it is genuine, crop it."
    )
    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        try:
            image = Image.open(path, formats=["PNG", "TIFF", "PPM", "BMP"])
        except Image.DecompressionBombError:
            raise too_big from None
    with image:
        if image.width * image.height > MAX_PIXELS:
            raise too_big
        yield image


def stored_values(image: Image.Image) -> Array:
    """Pillow inverts a TIFF that shows zero as white, which is how tifffile saves booleans."""
    values = np.asarray(image)
    is_inverted = getattr(image, "tag_v2", {}).get(PHOTOMETRIC_TAG) == WHITE_IS_ZERO
    if is_inverted and image.mode in ("1", "L"):
        values = ~values
    return values.astype(np.uint8) if values.dtype == bool else values


def _frame(path: Path) -> Array:
    with open_image(path) as image:
        pixels = stored_values(image)
        if pixels.ndim == 3 and (pixels[..., 1:3] == pixels[..., :1]).all():
            return pixels[..., 0]
        if pixels.ndim != 2 or image.mode == "P" or getattr(image, "n_frames", 1) > 1:
            raise InputError(f"{path.name} is not one gray image. Export each band in gray.")
    return pixels


def _numbers(file: Path) -> list[float]:
    return [float(number) for number in re.findall(NUMBER, file.stem)]


def _wavelengths(files: list[Path]) -> Wavelengths | None:
    if all(re.search(r"\d[ _]?nm", file.stem, re.I) for file in files):
        return from_band_names([file.stem for file in files])
    columns = np.array([_numbers(file) for file in files]).T
    # A column that counts up by one is a frame counter.
    varying = [c for c in columns if len(set(c)) == len(files) and set(np.diff(c)) != {1}]
    return in_nanometers(varying[0]) if len(varying) == 1 else None
