"""Masks and ground truth: 0 normal, 1 tumor, 2 not assessed or unlabelled."""

import re
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Self

import numpy as np
from PIL import Image, PngImagePlugin

from acquisition.cube import SIMULATED_NOTICE
from acquisition.errors import InputError
from acquisition.files import naming, open_stored
from acquisition.files.folder import open_image
from acquisition.files.stored import ReadOptions
from acquisition.lazy import Array

NORMAL, TUMOR, NOT_ASSESSED = 0, 1, 2
# Blue, orange and gray stay apart under every common color blindness.
PALETTE = ((0, 114, 178), (230, 159, 0), (128, 128, 128))
CODING_KEY = "hypersweep mask"
CODING = "version 1: 0 normal, 1 tumor, 2 not assessed"
ORIGIN_KEY = "hypersweep origin"
CHECKSUM_KEY = "hypersweep crc32"
USUAL_TRUE_VALUES = {1, 255, 65535}
EXAMPLE = "`labels` tumor=2,normal=1+3"


@dataclass(frozen=True)
class Labels:
    """Which values, colors (#rrggbb) or outline classes mean what. The rest is unlabelled."""

    tumor: frozenset[str]
    normal: frozenset[str]

    @classmethod
    def parse(cls, given: str | Mapping[str, object]) -> Self:
        if not isinstance(given, str):
            given = ",".join(f"{k}={'+'.join(map(str, np.ravel(v)))}" for k, v in given.items())  # type: ignore[call-overload]
        start, *parts = re.split(r"(?:^|[,;\s])\s*(tumou?r|normal)\s*[=:]", given.lower())
        values: dict[str, set[str]] = {"tumor": set(), "normal": set()}
        for name, listed in zip(parts[::2], parts[1::2], strict=True):
            words = {word.strip() for word in re.split(r"[+,;]", listed)} - {""}
            values[name.replace("ou", "o")] |= words
        tumor, normal = values.values()
        if (
            start.strip()
            or not (tumor and normal)
            or tumor & normal
            or "=" in "".join(tumor | normal)
        ):
            raise InputError(
                f"`labels` {given} must give other values to tumor than to normal, as in {EXAMPLE}."
            )
        return cls(frozenset(tumor), frozenset(normal))


@dataclass(frozen=True, eq=False)
class Truth:
    """`true_value` is the nonzero value of a mask that was taken as binary."""

    mask: Array
    true_value: float | None = None
    has_classes: bool = True


def read_truth(path: Path, shape: tuple[int, int], labels: Labels | None = None) -> Truth:
    """Ground truth for a cube with frames of this shape."""
    with naming(path):
        if path.suffix.lower() in (".geojson", ".json"):
            from acquisition.files.geojson import rasterize

            return Truth(rasterize(path.read_text("utf-8-sig"), shape, labels))
        values, is_ours = _read_values(path)
        if values.shape != shape:
            raise InputError(
                f"The mask is {values.shape[0]} x {values.shape[1]} pixels, but its cube is "
                f"{shape[0]} x {shape[1]}. Export it at the cube's size and orientation."
            )
        return Truth(values) if is_ours else decode(values, labels)


def read_region(path: Path, shape: tuple[int, int]) -> Array:
    """A region of known-normal tissue: the normal class where a file has classes, else nonzero."""
    truth = read_truth(path, shape)
    return np.asarray(truth.mask == (NORMAL if truth.has_classes else TUMOR))


def is_prediction(path: Path) -> bool:
    """Whether this is a model's mask that nobody has corrected, so that it can be made again."""
    with naming(path), open_image(path) as image:
        checksum = str(zlib.crc32(image.tobytes()))
        text = image.info
    return text.get(ORIGIN_KEY) == "model" and text.get(CHECKSUM_KEY, checksum) == checksum


def require_replaceable(path: Path) -> None:
    """Only a model's mask is replaced: anything else may be somebody's work."""
    if path.exists() and path.stat().st_size and not is_prediction(path):
        raise InputError(f"{path} exists and may be ground truth. Choose another name.")


def decode(values: Array, labels: Labels | None) -> Truth:
    if labels is not None:
        mask = np.full(values.shape, NOT_ASSESSED, np.uint8)
        mask[np.isin(values, _numbers(labels.normal))] = NORMAL
        mask[np.isin(values, _numbers(labels.tumor))] = TUMOR
        return Truth(mask)
    known = values == values
    nonzero = np.unique(values[known & (values != 0)])
    if len(nonzero) > 1:
        listed = ", ".join(f"{value:.10g}" for value in nonzero[:8]) + ", ..." * (len(nonzero) > 8)
        raise InputError(
            f"The mask is not binary: besides 0 it holds {listed}. Say what they mean, as in "
            f"{EXAMPLE}."
        )
    mask = np.where(known, values != 0, NOT_ASSESSED).astype(np.uint8)
    return Truth(mask, float(nonzero[0]) if len(nonzero) else None, has_classes=False)


def write_mask(
    mask: Array,
    target: Path | IO[bytes],
    simulated: bool,
    provisional: bool = False,
    is_truth: bool = False,
) -> None:
    """A paletted PNG whose indices are the mask's values, and which says so."""
    image = Image.fromarray(mask)
    image.putpalette([level for color in PALETTE for level in color])
    text = png_text(simulated, provisional)
    text.add_text(CODING_KEY, CODING)
    text.add_text(ORIGIN_KEY, "ground truth" if is_truth else "model")
    text.add_text(CHECKSUM_KEY, str(zlib.crc32(np.ascontiguousarray(mask).data)))
    image.save(target, "PNG", pnginfo=text, compress_level=1)


def png_text(simulated: bool, provisional: bool = False) -> PngImagePlugin.PngInfo:
    text = PngImagePlugin.PngInfo()
    if warnings := [SIMULATED_NOTICE] * simulated + ["PROVISIONAL"] * provisional:
        text.add_text("Warning", ", ".join(warnings))
    return text


def _read_values(path: Path) -> tuple[Array, bool]:
    """The values, and whether they are in our own coding."""
    suffix = path.suffix.lower()
    if suffix in (".jpg", ".jpeg"):
        raise InputError("JPEG compression invents labels. Save the mask as PNG.")
    if suffix not in (".png", ".bmp", ".tif", ".tiff"):
        _, stored = open_stored(path, ReadOptions(expected_bands=1, is_mask=True))
        if len(stored.data) != 1:
            raise InputError(f"It has {len(stored.data)} bands, but a mask has one.")
        return np.array(stored.data[0]), False
    with open_image(path) as image:
        if getattr(image, "n_frames", 1) > 1:
            raise InputError("It has several pages, but a mask has one.")
        if CODING_KEY in image.info:
            return _by_color(image), True
        values = np.asarray(image)
        if values.ndim == 2 and image.mode != "P":
            return values.astype(np.uint8) if values.dtype == bool else values, False
        pixels = np.asarray(image.convert("RGBA"))
    is_gray = (pixels[..., 1:3] == pixels[..., :1]).all()
    if values.ndim == 2:
        # A palette may list white before black, so gray levels count and not their order.
        return pixels[..., 0] if is_gray and values.max() <= 1 else values, False
    colors = pixels[..., 0] if is_gray else pixels[..., :3] @ np.array([65536, 256, 1])
    if (transparent := pixels[..., 3] == 0).any():
        return np.where(transparent, np.nan, colors), False
    return colors, False


def _by_color(image: Image.Image) -> Array:
    """Editors keep a PNG's text, but may reorder its palette or save it as RGB."""
    palette = [level for color in PALETTE for level in color]
    if image.getpalette() == palette:
        return np.asarray(image)
    pixels = np.asarray(image.convert("RGBA"))
    matches = [(pixels == (*color, 255)).all(axis=-1) for color in PALETTE]
    matches[NOT_ASSESSED] |= pixels[..., 3] == 0
    if (other := ~np.any(matches, axis=0)).any():
        colors = ", ".join("#{:02x}{:02x}{:02x}".format(*color) for color in PALETTE)
        raise InputError(
            f"{other.sum():,} of its pixels have none of a hypersweep mask's colors ({colors}). "
            "Paint with those alone, with a hard-edged brush."
        )
    return np.asarray(np.argmax(matches, axis=0), np.uint8)


def _numbers(words: frozenset[str]) -> list[float]:
    """Words that are no numbers name classes of outlines."""
    colors = [int(word[1:], 16) for word in words if re.fullmatch(r"#[0-9a-f]{6}", word)]
    return [*colors, *(float(word) for word in words if re.fullmatch(r"-?\d+(\.\d+)?", word))]
