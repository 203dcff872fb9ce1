"""Our masks: 0 normal, 1 tumor, 2 not assessed or unlabelled, as a PNG that says so."""

import json
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image, PngImagePlugin

from acquisition.arrays.lazy import Array
from acquisition.cube import SIMULATED_NOTICE
from acquisition.disk import naming
from acquisition.errors import InputError
from acquisition.files.images import open_image
from acquisition.verdict import Finding

# Blue, orange and gray stay apart under every common color blindness.
PALETTE = ((0, 114, 178), (230, 159, 0), (128, 128, 128))
WARNING_KEY = "Warning"
CODING_KEY = "hypersweep mask"
CODING = "version 1: 0 normal, 1 tumor, 2 not assessed"
ORIGIN_KEY = "hypersweep origin"
CHECKSUM_KEY = "hypersweep crc32"
VERDICT_KEY = "hypersweep verdict"


def write_mask(
    mask: Array,
    target: Path | IO[bytes],
    simulated: bool,
    provisional: bool = False,
    is_truth: bool = False,
    verdict: Sequence[Finding] = (),
) -> None:
    """A paletted PNG whose indices are the mask's values, and which says so."""
    image = Image.fromarray(mask)
    image.putpalette([level for color in PALETTE for level in color])
    text = png_text(simulated, provisional)
    text.add_text(CODING_KEY, CODING)
    text.add_text(ORIGIN_KEY, "ground truth" if is_truth else "model")
    text.add_text(CHECKSUM_KEY, str(zlib.crc32(np.ascontiguousarray(mask).data)))
    if verdict:
        text.add_text(VERDICT_KEY, json.dumps([found.model_dump() for found in verdict]))
    image.save(target, "PNG", pnginfo=text, compress_level=1)


def png_text(simulated: bool, provisional: bool = False) -> PngImagePlugin.PngInfo:
    text = PngImagePlugin.PngInfo()
    if warning := warning_of(simulated, provisional):
        text.add_text(WARNING_KEY, warning)
    return text


def warning_of(simulated: bool, provisional: bool) -> str:
    return ", ".join([SIMULATED_NOTICE] * simulated + ["PROVISIONAL"] * provisional)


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
