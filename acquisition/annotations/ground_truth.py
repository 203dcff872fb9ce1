"""Reading ground truth in whatever coding it has, as 0 normal, 1 tumor and 2 unlabelled."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from acquisition.annotations.masks import NORMAL, NOT_ASSESSED, TUMOR
from acquisition.annotations.painted import GRAY, Painted, UnknownCodingError, read_painted
from acquisition.arrays.lazy import Array
from acquisition.disk import naming
from acquisition.errors import InputError
from acquisition.files import open_stored
from acquisition.files.images import IMAGE_SUFFIXES
from acquisition.files.stored import ReadOptions

USUAL_TRUE_VALUES = {1, 255, 65535}
EXAMPLE = "`labels` tumor=A,normal=B+C"


@dataclass(frozen=True)
class Coding:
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

    def by_number(self, values: Array) -> Array:
        return self._matching(values, r"-?\d+(\.\d+)?", float)

    def by_color(self, colors: Array) -> Array:
        return self._matching(colors, r"#[0-9a-f]{6}", lambda word: int(word[1:], 16))

    def _matching(self, values: Array, pattern: str, parse: Callable[[str], float]) -> Array:
        mask = np.full(values.shape, NOT_ASSESSED, np.uint8)
        for label, words in ((NORMAL, self.normal), (TUMOR, self.tumor)):
            mask[np.isin(values, [parse(w) for w in words if re.fullmatch(pattern, w)])] = label
        return mask


@dataclass(frozen=True, eq=False)
class Truth:
    """`true_value` is the nonzero value of a mask that was taken as binary."""

    mask: Array
    true_value: float | None = None
    has_classes: bool = True


def read_truth(path: Path, shape: tuple[int, int], labels: Coding | None = None) -> Truth:
    """Ground truth for a cube with frames of this shape."""
    with naming(path):
        if path.suffix.lower() in (".geojson", ".json"):
            from acquisition.annotations.outlines import rasterize

            return Truth(rasterize(path.read_text("utf-8-sig"), shape, labels))
        image = read_painted(path) if path.suffix.lower() in IMAGE_SUFFIXES else None
        values = image.values if image else _read_array(path)
        if values.shape != shape:
            raise InputError(
                f"The mask is {values.shape[0]} x {values.shape[1]} pixels, but its cube is "
                f"{shape[0]} x {shape[1]}. Export it at the cube's size and orientation."
            )
        return _decode_image(image, labels) if image else decode(values, labels)


def read_region(path: Path, shape: tuple[int, int]) -> Array:
    """A region of known-normal tissue: the normal class where a file has classes, else nonzero."""
    try:
        truth = read_truth(path, shape)
    except UnknownCodingError:
        raise InputError(
            f"{path}: It does not mark one region. Paint the normal tissue white on black."
        ) from None
    return np.asarray(truth.mask == (NORMAL if truth.has_classes else TUMOR))


def decode(
    values: Array, labels: Coding | None, spell: Callable[[Any], str] = "{:.10g}".format
) -> Truth:
    if labels is not None:
        return Truth(labels.by_number(values))
    known = values == values
    nonzero = np.unique(values[known & (values != 0)])
    if len(nonzero) > 1:
        listed = ", ".join(map(spell, nonzero[:8])) + ", ..." * (len(nonzero) > 8)
        raise UnknownCodingError(
            f"The mask is not binary: besides 0 it holds {listed}. Say what they mean, as in "
            f"{EXAMPLE}."
        )
    mask = np.where(known, values != 0, NOT_ASSESSED).astype(np.uint8)
    return Truth(mask, float(nonzero[0]) if len(nonzero) else None, has_classes=False)


def _decode_image(image: Painted, labels: Coding | None) -> Truth:
    if image.says_it_is_ours:
        return Truth(image.as_ours())
    if labels is not None:
        readings = [labels.by_number(values) for values in image.numbers()]
        readings.append(labels.by_color(image.colors))
        normal, tumor = (np.equal(readings, label).any(axis=0) for label in (NORMAL, TUMOR))
        if (normal & tumor).any():
            raise InputError(
                "`labels` gives some pixels one class by their palette index and the other by "
                "their color. Name colors alone, as in `labels` tumor=#ffffff,normal=#000000."
            )
        if (normal | tumor).any() or not image.has_our_colors():
            return Truth(np.where(normal | tumor, tumor, NOT_ASSESSED).astype(np.uint8))
    if image.has_our_colors():
        return Truth(image.as_ours())
    if not image.goes_by_color():
        return decode(image.values, None)
    truth = decode(image.visible_colors(), None, lambda color: f"#{int(color):06x}")
    color = truth.true_value
    return replace(truth, true_value=color // GRAY) if color and not color % GRAY else truth


def _read_array(path: Path) -> Array:
    if path.suffix.lower() in (".jpg", ".jpeg"):
        raise InputError("JPEG compression invents labels. Save the mask as PNG.")
    _, stored = open_stored(path, ReadOptions(expected_bands=1, is_mask=True))
    if len(stored.data) != 1:
        raise InputError(f"It has {len(stored.data)} bands, but a mask has one.")
    return np.array(stored.data[0])
